"""The list at the top: the notebook's experiments, newest first, and then what there is to try."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from textual.content import Content

from horus_rules.tui.experiments.follower import Reading
from horus_rules.tui.experiments.offers import Offer
from horus_rules.tui.experiments.pilots import short
from horus_rules.tui.status import badge
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.table import Cells, Column, Sheet
from horus_rules.units import counted

if TYPE_CHECKING:
    from horus_rules.experiments import Entry

MUTED = "$foreground-muted"
_STYLES = {
    "running": "bold $text-primary",
    "queued": "$text-primary",
    "done": "$text-success",
    "pass": "$text-success",
    "cancelled": MUTED,
    **dict.fromkeys(("fail", "failed", "rejected", "stopped"), "bold $text-error"),
}

_NO_PILOT = "`enter` offers to write a pilot file for this run, and then shows the commands and the cost."
_COLUMNS = (
    Column("#", right=True),
    Column(" result"),
    Column("ratio", right=True),
    Column("pairs", right=True),
    Column("change", least=24),
    Column(spare=True),
)


def style_of(state: str) -> str:
    return _STYLES.get(state, "$text-warning")


def word(state: str) -> Content:
    return plain(state, style_of(state))


def sheet(listed: "Sequence[Entry | Offer]", reading: Reading) -> Sheet:
    rows = [_offer(each) if isinstance(each, Offer) else _entry(each, reading) for each in listed]
    return Sheet.of(_COLUMNS, rows)


def _entry(entry: "Entry", reading: Reading) -> Cells:
    from horus_rules.render.experiments.notebook import entry_row

    number, began, _, ratio, pairs, name = entry_row(entry, reading.live)
    is_settled = entry.state == "finished" and entry.verdict.status != "DRAFT"
    result = badge(entry.verdict.status) if is_settled else Content(" ") + word(reading.standing(entry))
    return [plain(number), result, plain(ratio, "bold"), plain(pairs), plain(name), plain(began, MUTED)]


def _offer(offer: Offer) -> Cells:
    most = offer.finding.ceiling if offer.finding else None
    ceiling = f"≤ x{most:.2f}" if most else ""
    blank, state = Content(""), f" {offer.state}"
    return [
        blank,
        plain(state, MUTED),
        plain(ceiling, MUTED),
        blank,
        plain(offer.name),
        plain(offer.summary, MUTED),
    ]


def title(listed: "Sequence[Entry | Offer]") -> Content:
    made = sum(not isinstance(each, Offer) for each in listed)
    remedies = counted(len(listed) - made - 1, "remedy", "remedies")
    return plain(f"{counted(made, 'experiment') if made else 'No experiment yet'}, {remedies}")


def files(reading: Reading) -> Content:
    pilot, notebook = reading.pilot, reading.notebook or (reading.pilot and reading.pilot.notebook)
    named = plain(str(pilot.path) if pilot else "no pilot file")
    if pilot and (pilot.mistake or not pilot.is_of_the_run):
        named += plain(" has a mistake" if pilot.mistake else " is of another run", "bold $text-warning")
    if reading.trouble:
        return named + plain(" · the notebook cannot be read", "bold $text-error")
    return named + plain(f" · {short(notebook)}" if notebook else "")


def notices(reading: Reading) -> Iterator[Content]:
    """What stands between a remedy and its plan."""
    troubles = [reading.trouble, reading.pilot.mistake if reading.pilot else ""]
    for trouble in filter(None, troubles):
        yield from (Content(""), prose(trouble, "$text-error"))
    hint = "`enter` shows the exact commands and the cost." if reading.pilot else _NO_PILOT
    yield from (Content(""), prose(f"{hint} Nothing starts until you confirm.", MUTED))
