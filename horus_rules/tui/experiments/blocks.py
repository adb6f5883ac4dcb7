"""Draws the command line's blocks in a document, so that both say the same."""

from collections.abc import Iterable, Iterator

from textual.content import Content

from horus_rules.render.layout import Block, Bullets, Code, Grid, Heading, Labelled, Paragraph
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.document import BLANK, Drawing, Part, hanging, heading, labelled

_THEMED = {
    "bold green": "bold $text-success",
    "bold yellow": "bold $text-warning",
    "bold red": "bold $text-error",
    "yellow": "$text-warning",
}


def drawn(blocks: Iterable[Block]) -> Iterator[Part]:
    for block in blocks:
        match block:
            case Heading():
                yield from (BLANK, heading(block.title, block.remark))
            case Paragraph():
                lead = f"{block.lead}: " if block.lead else ""
                yield plain(lead, _THEMED.get(block.style, block.style)) + prose(block.text)
            case Labelled():
                yield from labelled(block.rows)
            case Bullets():
                yield from labelled(((block.mark, line) for line in block.lines), "$text-warning")
            case Code():
                yield from (hanging(BLANK, plain(line, "$text-accent"), further=2) for line in block.lines)
            case Grid():
                yield _grid(block)


def _grid(grid: Grid) -> Drawing:
    """Columns that do not fit go beneath, with the rows' names again."""
    table = [grid.columns, *grid.rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]

    def draw(width: int) -> Iterator[Content]:
        groups = [[0]]
        for at in range(1, len(widths)):
            if sum(widths[each] + 2 for each in groups[-1]) + widths[at] > width and len(groups[-1]) > 1:
                groups.append([0])
            groups[-1].append(at)
        for group in groups:
            for row in table:
                cells = (f"{row[at]:{grid.align[at]}{widths[at]}}" for at in group)
                yield plain("  ".join(cells), "$foreground-muted" if row is grid.columns else "")

    return draw
