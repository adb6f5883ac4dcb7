"""The few blocks that a report is made of. They are plain data, which each format draws its own way."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from horus_rules.render.terminal import inert

Row = tuple[str, str]

_SETTINGS = re.compile(r"(?:[Aa]dd|[Rr]emove|[Cc]hange) `[^`]+`(?: to `[^`]+`)?")


@dataclass(frozen=True)
class Heading:
    title: str
    remark: str = ""

    def __rich__(self) -> Text:
        remark = f"  {inert(self.remark)}" if self.remark else ""
        return Text.assemble("\n", (inert(self.title), "bold underline"), (remark, "dim"))


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""
    style: str = "dim"  # of the lead

    def __rich__(self) -> Text:
        return Text.assemble((f"{self.lead}: " if self.lead else "", self.style), inert(self.text))


@dataclass(frozen=True)
class Labelled:
    """Labels on the left, and text that wraps beside them."""

    rows: Sequence[Row]
    style: str = "dim"  # of the labels

    def __rich__(self) -> Table:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style=self.style, no_wrap=True)
        grid.add_column(overflow="fold")
        for label, text in self.rows:
            grid.add_row(Text(inert(label)), Text(_with_plain_settings(inert(text))))
        return grid


@dataclass(frozen=True)
class Bullets:
    mark: str
    lines: Sequence[str]

    def __rich__(self) -> Table:
        return Labelled([(self.mark, line) for line in self.lines], "yellow").__rich__()


@dataclass(frozen=True)
class Code:
    """Lines to be copied as they are, so they are never wrapped."""

    text: str

    @property
    def lines(self) -> list[str]:
        return [inert(line) for line in self.text.rstrip("\n").split("\n")]

    def __rich__(self) -> Text:
        return Text("\n".join(self.lines), "cyan")


@dataclass(frozen=True)
class Entry:
    """One of a numbered list, such as a finding."""

    number: int
    title: str
    tag: str
    rows: Sequence[Row]

    def __rich__(self) -> RenderableType:
        title = Text.assemble(
            "\n" * (self.number > 1),
            (f"{self.number}. {inert(self.title)}", "bold"),
            (f"  {inert(self.tag)}", "dim"),
        )
        return Group(title, Padding(Labelled(self.rows), (0, 0, 0, 3), expand=False))


@dataclass(frozen=True)
class Grid:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str  # < or > for each column

    def __rich__(self) -> Table:
        table = Table(box=None, padding=(0, 1), pad_edge=False, header_style="dim")
        for column, side in zip(self.columns, self.align, strict=True):
            right = side == ">"
            table.add_column(column, justify="right" if right else "left", no_wrap=right, overflow="fold")
        for row in self.rows:
            table.add_row(*(Text(inert(cell)) for cell in row))
        return table


Block = Heading | Paragraph | Labelled | Bullets | Code | Entry | Grid


def print_blocks(blocks: Iterable[RenderableType], console: Console) -> None:
    with console.capture() as captured:
        for block in blocks:
            console.print(block, soft_wrap=isinstance(block, Code))
    console.file.write("".join(line.rstrip() + "\n" for line in captured.get().splitlines()))


def _with_plain_settings(text: str) -> str:
    """A terminal would show their backticks, which are in the way of copying them."""
    return _SETTINGS.sub(lambda found: found[0].replace("`", ""), text)
