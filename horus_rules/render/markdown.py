"""The report as GitHub-flavoured Markdown, for an issue, a pull request or a CI summary."""

import re
from collections.abc import Iterable, Sequence
from typing import assert_never

from horus_rules.diagnose.report import Report
from horus_rules.render import ledger
from horus_rules.render.document import document, spans
from horus_rules.render.layout import Block, Bullets, Code, Entry, Grid, Heading, Labelled, Paragraph, Row
from horus_rules.render.ledger import Ledger
from horus_rules.units import format_share

_MARKUP = re.compile(
    r"[\\`*\[\]<>&~$#@|]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # an underscore inside a word is no emphasis
    r"|:(?=//|[\w+-]+:)|(?<=www)\."  # bare links and emoji
)
_OPENS_A_LIST = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+](?: |$)|--(?![a-z])))")
_BAR = 60


def as_markdown(report: Report, verbose: bool) -> str:
    whole = document(report, verbose)
    return "\n\n".join([f"# {escaped(' · '.join(whole.title))}", *map(markdown_block, whole.blocks)]) + "\n"


def markdown_block(block: Block | Ledger) -> str:
    match block:
        case Heading(title, remark):
            return f"## {escaped(title)}" + f"\n\n{escaped(remark)}" * bool(remark)
        case Paragraph(text, lead):
            return _labelled((lead, text))
        case Labelled(rows):
            return _list(map(_labelled, rows))
        case Bullets(_, lines):
            return _list(map(escaped, lines))
        case Code():
            return _fenced(block.lines)
        case Entry(number, title, tag, rows):
            return f"### {number}. {escaped(f'{title} (`{tag}`)')}\n\n{_list(map(_labelled, rows))}"
        case Grid(columns, cells, align):
            return _table(columns, cells, align)
        case Ledger():
            return _ledger(block)
    assert_never(block)


def _ledger(block: Ledger) -> str:
    digits = len(str(block.devices[-1].rank))
    bars = [
        f"rank {device.rank:<{digits}} {ledger.bar(device, _BAR, False).plain} "
        f"{format_share(device.focus.busy_share)} busy"
        for device in block.devices
    ]
    rows = [(f"{group.glyph} {group.name}", *rest) for group, *rest in ledger.shares(block.devices)]
    return f"{_fenced(bars)}\n\n{_table(('Time in', 'Share', 'Of which'), rows, '<><')}"


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> str:
    head, *body = (
        ["&emsp;" * cell.startswith(" ") + escaped(cell, in_table=True) for cell in row]
        for row in (columns, *rows)
    )
    rule = ["---:" if side == ">" else "---" for side in align]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *body))


def _fenced(lines: list[str]) -> str:
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    return "\n".join([fence, *lines, fence])


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _labelled(row: Row) -> str:
    label, text = row
    return f"**{escaped(label)}:** " * bool(label) + escaped(text)


def escaped(text: str, in_table: bool = False) -> str:
    """In a table a bar would end the cell even inside code, so code with one is shown as text."""
    joined = "".join(
        f"`{part}`" if is_code and not (in_table and "|" in part) else _MARKUP.sub(r"\\\g<0>", part)
        for part, is_code in spans(text.strip())
    )
    return _OPENS_A_LIST.sub(r"\1\\", joined)
