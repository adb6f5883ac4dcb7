"""The text that is scored when the user gives none: written paragraphs, then made-up ones."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

NAMES = "Amara Boris Chen Dalia Emeka Farah Gustav Hana Ivan Jun Kofi Leila Mateo Nadia Oskar Priya".split()  # noqa: SIM905
THINGS = (  # noqa: SIM905
    "lantern barrel ladder kettle saddle blanket compass hammer basket violin anchor mirror candle "
    "helmet ribbon shovel drum carpet bottle pencil"
).split()
_PLACES = ("the harbour", "the old mill", "the library", "the north gate", "the market", "the station")
_WHEN = ("At dawn", "Later that week", "After the storm", "On Monday", "Before supper", "In the spring")
_DEEDS = ("repaired", "borrowed", "painted", "sold", "lost", "found", "carried", "hid", "weighed")
_KINDS = ("heavy", "broken", "green", "small", "expensive", "wet", "ancient", "plain")
_REASONS = (
    "because nobody else would",
    "although it was raining",
    "and then went home",
    "while the others slept",
    "but told no one about it",
    "as had been agreed",
)


def written() -> list[str]:
    return Path(__file__).with_name("paragraphs.txt").read_text(encoding="utf-8").split("\n%\n")


def made_up(seed: str, characters: int) -> str:
    random, parts, size = Random(seed), [], 0
    while size < characters:
        parts.append("".join(random.choice((_story, _story, _accounts, _code, _talk))(random)))
        size += len(parts[-1])
    return "\n\n".join(parts)


def _story(random: Random) -> Iterator[str]:
    cast, pick = random.sample(NAMES, 3), random.choice
    for _ in range(random.randint(3, 6)):
        yield f"{pick(_WHEN)}, {pick(cast)} {pick(_DEEDS)} the {pick(_KINDS)} {pick(THINGS)} "
        yield f"near {pick(_PLACES)}, {pick(_REASONS)}. "


def _accounts(random: Random) -> Iterator[str]:
    total, buyer = 0, random.choice(NAMES)
    for thing in random.sample(THINGS, 3):
        count, price = random.randint(2, 9), random.randint(2, 30)
        total += count * price
        yield f"{buyer} buys {count} {thing}s at ${price} each, which makes ${count * price}. "
    yield f"In all, {buyer} spends ${total}."


def _code(random: Random) -> Iterator[str]:
    thing, field = random.choice(THINGS), random.choice(("weight", "price", "age", "length"))
    yield f"def count_{thing}s({thing}s, limit={random.randint(2, 99)}):\n    total = 0\n"
    yield f"    for {thing} in {thing}s:\n        if {thing}.{field} {random.choice('<>')} limit:\n"
    yield "            total += 1\n    return total"


def _talk(random: Random) -> Iterator[str]:
    (asker, other), pick = random.sample(NAMES, 2), random.choice
    for thing in random.sample(THINGS, 2):
        yield f'"Have you seen the {pick(_KINDS)} {thing}?" asked {asker}.\n'
        yield f'"I {pick(_DEEDS)} it at {pick(_PLACES)}," said {other}, "{pick(_REASONS)}."\n'
