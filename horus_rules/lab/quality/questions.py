"""Questions with known answers: how a reply is marked, and a made-up set that any language model can try."""

import re
import string
from dataclasses import dataclass
from decimal import Decimal
from random import Random
from typing import Any

from horus_rules.lab.quality.texts import NAMES, THINGS

LETTERS = string.ascii_uppercase
_NUMBER = re.compile(r"(?:(?<![\w)])-\$?)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+")
_STATED = re.compile(r"(?:####|\\boxed\{|(?i:answer)(?: is|\W*:))")
_LETTER = re.compile(r"(?<![\w'])(?![AI] (?!is )[a-z])[A-Z](?![\w'])")  # not the words "A" and "I"


@dataclass(frozen=True)
class Question:
    """The user's own, asked through the chat route."""

    messages: tuple[dict[str, Any], ...]
    answers: tuple[str, ...]  # any of them is right
    choices: int = 0  # if there are any, the answer is a letter

    def is_answered_by(self, reply: str) -> bool:
        reply = reply.rpartition("</think>")[2]
        *before, stated = _STATED.split(reply)
        return any(self._matches(answer, stated, is_stated=bool(before)) for answer in self.answers)

    def _matches(self, answer: str, reply: str, is_stated: bool) -> bool:
        if self.choices:
            letters = [each for each in _LETTER.findall(reply) if each in LETTERS[: self.choices]]
            return letters[:1] == [answer]
        if _NUMBER.fullmatch(number := answer.strip("$%. ") if answer[0] != "." else answer):
            numbers = _NUMBER.findall(reply)
            return bool(numbers) and _value(numbers[0 if is_stated else -1]) == _value(number)
        return _words(answer) in _words(reply)


@dataclass(frozen=True)
class Drill:
    """A pattern to continue. It needs no chat template, and gives a reasoning model no room to think."""

    prompt: str
    answer: str
    needle: str = ""  # hidden in a long text that goes before the prompt

    @property
    def tokens(self) -> int:
        """Enough for a digit a token, or two tokens a word, and for what ends the answer."""
        return len(self.answer) + 2 if self.answer.isdigit() else 2 * len(self.answer.split()) + 2

    def is_answered_by(self, reply: str) -> bool:
        return _words(reply).startswith(_words(self.answer))


def drills(count: int, with_long: bool) -> list[Drill]:
    kinds = (_copy, _sum, _lookup, _retrieval if with_long else _lookup, _copy, _product, _lookup, _sum)
    return [kinds[index % len(kinds)](Random(index)) for index in range(count)]


def _sum(random: Random) -> Drill:
    top = random.choice((9, 99, 999))
    a, b, c, d = (random.randint(2, top) for _ in range(4))
    return Drill(f"{a} + {b} = {a + b}\n{c} + {d} =", str(c + d))


def _product(random: Random) -> Drill:
    a, b, c, d = (random.randint(2, top) for top in (40, 9, 40, 9))
    return Drill(f"{a} * {b} = {a * b}\n{c} * {d} =", str(c * d))


def _copy(random: Random) -> Drill:
    first, *rest = random.sample(THINGS, 5)
    return Drill(f"List: {first} {' '.join(rest)}\nThe same list again: {first}", " ".join(rest))


def _lookup(random: Random) -> Drill:
    owned = dict(zip(random.sample(NAMES, 3), random.sample(THINGS, 3), strict=True))
    asked = random.choice(list(owned))
    facts = " ".join(f"{name} has the {thing}." for name, thing in owned.items())
    return Drill(f"{facts}\nAs was said, {asked} has the", owned[asked])


def _retrieval(random: Random) -> Drill:
    lead, code = f"\n\nThe secret number of {random.choice(NAMES)}'s safe is", random.randint(1000, 9999)
    return Drill(lead, str(code), needle=f"{lead} {code}.\n\n")


def _value(number: str) -> Decimal:
    return Decimal(re.sub("[$,]", "", number))


def _words(text: str) -> str:
    """With a space at each end, so that a match is of whole words."""
    words = re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold()) or text.split()
    return f" {' '.join(words)} "
