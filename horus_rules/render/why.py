"""Prints a rule's working, for `check --why`."""

from collections.abc import Iterator

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from horus_rules.diagnose.answers import SubjectWorking, Why, Working
from horus_rules.render.terminal import inert

_ANSWERS = {"finding": ("Finding", "red"), "cleared": ("Cleared", "green"), "needs": ("Needs", "yellow")}


def print_why(why: Why, console: Console, verbose: bool) -> None:
    word, colour = _ANSWERS[why.answer]
    with console.capture() as captured:
        console.print(Text.assemble((why.rule, "bold"), f"  {inert(why.title)}"))
        console.print(Text(inert(why.place), "dim"), soft_wrap=True)
        console.print(
            Text.assemble((f"{word}: ", f"bold {colour}"), inert(" ".join([why.message, *why.remarks])))
        )
        for subject in why.subjects[: None if verbose else 1]:
            console.print(Text(f"\nOn {inert(subject.subject)}{_state(subject)}", "bold underline"))
            console.print(_table(subject.workings, verbose))
        if not verbose and (rest := why.subjects[1:]):
            listed = ", ".join(inert(each.subject) + _state(each) for each in rest)
            console.print(Text(f"\nAlso on {listed}. --verbose shows each.", "dim"))
    console.file.write("".join(line.rstrip() + "\n" for line in captured.get().splitlines()))


def _state(subject: SubjectWorking) -> str:
    if subject.lacking:
        return f" (lacks {', '.join(subject.lacking)})"
    return " (fires)" if subject.fires else " (does not fire)"


def _table(workings: list[Working], verbose: bool) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(overflow="fold", max_width=64)
    grid.add_column(overflow="fold")
    brief = [
        each.model_copy(update={"parts": []}) if each.text.startswith("remedy ") else each
        for each in workings
    ]
    for depth, working in _flattened(workings if verbose else brief, 0):
        outcomes = {
            True: Text("holds", "green"),
            False: Text("fails", "bold red"),
            None: Text(inert(working.shown)),
        }
        text = Text(inert(working.text), "dim" if depth and working.holds is None else "")
        grid.add_row(Padding(text, (0, 0, 0, 2 * depth)), outcomes[working.holds])
    return grid


def _flattened(workings: list[Working], depth: int) -> Iterator[tuple[int, Working]]:
    for working in workings:
        yield depth, working
        yield from _flattened(working.parts, depth + 1)
