"""Where the walk has been, for the breadcrumbs and for going back and forward."""

from dataclasses import dataclass

from textual.content import Content
from textual.style import Style
from textual.widget import Widget

from horus_rules.diagnose.browse.rows import Row, Rows
from horus_rules.tui.text import plain

_BETWEEN = " \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} "


@dataclass
class Stop:
    name: str
    place: Row | Rows
    cursor: int = 0
    words: str = ""  # of the filter
    order: tuple[str, bool] | None = None  # a field, and whether it descends


class Trail(Widget):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.auto_links = False  # which would underline them all
        self.stops: list[Stop] = []
        self.at = -1
        self.origin = ""  # the screen that the walk set out from, if another

    @property
    def here(self) -> Stop:
        return self.stops[self.at]

    def add(self, stop: Stop) -> None:
        """What lay ahead is forgotten."""
        self.stops[self.at + 1 :] = [stop]
        self.go(self.at + 1)

    def start(self, stop: Stop, origin: str = "") -> None:
        self.at, self.origin = -1, origin
        self.add(stop)

    def go(self, at: int) -> None:
        self.at = max(min(at, len(self.stops) - 1), 0)
        self.refresh()

    def render(self) -> Content:
        """The oldest stops give way to the present one."""
        crumbs, between = [*map(self._crumb, range(len(self.stops)))], plain(_BETWEEN, "$foreground-muted")
        first = 0
        while (
            first < self.at
            and between.join(crumbs[first : self.at + 1]).cell_length + 4 + len(self.origin) > self.size.width
        ):
            first += 1
        before = [plain("…" if first else self.origin, "$foreground-muted")] * bool(first or self.origin)
        return between.join(before + crumbs[first:])

    def _crumb(self, number: int) -> Content:
        style = "bold underline" if number == self.at else "$foreground 45%" if number > self.at else ""
        return plain(self.stops[number].name, style).stylize(
            Style.from_meta({"@click": f"screen.stop({number})"})
        )
