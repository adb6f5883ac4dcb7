"""The few shapes that the text report is made of."""

from collections.abc import Iterable

from rich.table import Table
from rich.text import Text

from horus_rules.render.terminal import inert


def heading(title: str, remark: str = "") -> Text:
    return Text.assemble("\n", (title, "bold underline"), (f"  {remark}" if remark else "", "dim"))


def labelled(rows: Iterable[tuple[str, str]], label_style: str = "dim") -> Table:
    """Labels on the left, and text that wraps beside them."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style=label_style, no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in rows:
        grid.add_row(Text(label), Text(inert(text)))
    return grid
