"""The run in words and bars: its speed, where its time went, and who owns its memory."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from textual.content import Content

from horus_rules.diagnose.measures import Server
from horus_rules.diagnose.report import Report
from horus_rules.render import ledger, wording
from horus_rules.render.headline import headline_rows
from horus_rules.render.layout import Labelled, Row
from horus_rules.render.overview import cautions, overview, title_parts
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.document import BLANK, Drawing, Part, hanging, heading, labelled
from horus_rules.units import format_bytes, format_share

_COLOURS = {
    "matmul": "#3fa66b",
    "kernels": "#3b9fc4",
    "replay": "#6a7fe0",
    "comm": "#b56ad0",
    "copy": "#c9a227",
    "idle": "#e0605a",
    "no-loss": "$foreground-muted",
}
_UNMEASURED, _MEMORY = "Not measured", "GPU memory"


def title(report: Report) -> str:
    """As the text report's, less the file's name, which is in the line of tabs."""
    return " · ".join([*title_parts(report)[1:], *cautions(report)]) or "The run"


def summary(report: Report) -> Iterator[Part]:
    blocks = overview(report, verbose=False)
    rows = [row for block in blocks if isinstance(block, Labelled) for row in block.rows]
    speeds = headline_rows(report.headline, verbose=False) if report.headline else ()
    leading = {label for label, _ in speeds} - {_UNMEASURED}
    sections: list[Sequence[Part]] = [
        [prose("There is nothing here that a rule could judge.", "bold $text-warning")] * report.is_empty,
        _warnings(report) if report.is_empty else [],
        labelled((label, _figures_in_bold(text)) for label, text in rows if label in leading),
        [*_time(report)],
        [part for server in report.servers for part in _memory(server, len(report.servers) > 1)],
        _titled("The run", _facts([row for row in rows if row[0] not in (*leading, _MEMORY)], report)),
        _titled("Warnings", [] if report.is_empty else _warnings(report)),
        _titled("Missing evidence", [_bullet("?", "$text-primary", lack) for lack in wording.needs(report)]),
    ]
    for number, section in enumerate(filter(None, sections)):
        yield from [BLANK, *section] if number else section


def first_moves(report: Report) -> list[Part]:
    top = (finding for finding in report.findings if finding.rule in report.top)
    return [
        hanging(plain(f"{number}. ", "bold $text-primary"), prose(wording.first_move(finding, report)))
        for number, finding in enumerate(top, 1)
    ]


def _titled(name: str, parts: list[Part]) -> list[Part]:
    return [heading(name), *parts] if parts else []


def _facts(rows: list[Row], report: Report) -> list[Part]:
    rows.sort(key=lambda row: row[0] == _UNMEASURED)
    return labelled([*rows, *(("Settings", chosen) for chosen in [wording.choices(report)] if chosen)])


def _figures_in_bold(text: str) -> Content:
    return prose(text).highlight_regex(r"(?<![\w.])\d[\d,.]*\b%?", style="bold")


def _warnings(report: Report) -> list[Part]:
    return [_bullet("!", "$text-warning", warning) for warning in report.warnings]


def _bullet(mark: str, colour: str, text: str) -> Part:
    return hanging(plain(f"{mark} ", f"bold {colour}"), prose(text))


def _time(report: Report) -> Iterator[Part]:
    if not (devices := report.devices):
        return
    yield heading("Where the time went", "the shares are means over the ranks" * (len(devices) > 1))
    looks = [(group.glyph, _COLOURS[group.key]) for group in ledger.GROUPS]
    for device in devices:
        busy = format_share(device.focus.busy_share)
        name = f"rank {device.rank:<{len(str(devices[-1].rank))}} "
        yield _bar(name, ledger.times_by_group(device), looks, f" {busy:>5} busy")
    for group, share, detail in ledger.shares(devices):
        lead = plain(group.glyph, _COLOURS[group.key]) + plain(f" {group.name:<15}")
        yield hanging(lead + plain(f"{share:>5}  ", "bold"), plain(detail, "$foreground-muted"))


def _memory(server: Server, several: bool) -> Iterator[Part]:
    if not (owned := server.memory_bytes):
        return
    # As many owners as there are groups have a glyph of their own, and so read without colour.
    looks = [(group.glyph, _COLOURS[group.key]) for group in ledger.GROUPS * len(owned)][: len(owned)]
    yield heading(_MEMORY, f"{server.name}, " * several + "on one GPU")
    yield _bar("", [*owned.values()], looks, f" {format_bytes(sum(owned.values()))}")
    for (owner, size), (glyph, colour) in zip(owned.items(), looks, strict=True):
        name = plain(f" {owner.replace('_', ' '):<15}")
        yield plain(glyph, colour) + name + plain(f"{format_bytes(size):>9}", "bold")


def _bar(before: str, amounts: Sequence[int], looks: Sequence[tuple[str, str]], after: str) -> Drawing:
    def draw(width: int) -> list[Content]:
        room, sizes = max(width - len(before) - len(after), 1), [max(amount, 0) for amount in amounts]
        edges = [0, *(round(room * reached / max(sum(sizes), 1)) for reached in accumulate(sizes))]
        parts = (plain(glyph * (edges[n + 1] - edges[n]), colour) for n, (glyph, colour) in enumerate(looks))
        return [Content.assemble(plain(before, "$foreground-muted"), *parts, plain(after))]

    return draw
