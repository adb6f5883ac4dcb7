"""Text to read: paragraphs, labelled rows that wrap beside their labels, and whatever is drawn to a width."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget

from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.pane import Pane

Drawing = Callable[[int], Iterable[Content]]
Part = Content | Drawing

BLANK = Content("")


def hanging(lead: Content, text: Content, further: int = 0) -> Drawing:
    """Lines after the first are set in by the width of the lead, and `further`."""

    def draw(width: int) -> Iterator[Content]:
        for number, line in enumerate(text.wrap(max(width - lead.cell_length - further, 8)) or [BLANK]):
            yield (Content.blank(lead.cell_length + further) if number else lead) + line

    return draw


def labelled(rows: Iterable[tuple[str, str | Content]], style: str = "$foreground-muted") -> list[Part]:
    listed = list(rows)
    width = max((len(label) for label, _ in listed), default=0) + 2
    return [
        hanging(plain(label.ljust(width), style), prose(text) if isinstance(text, str) else text)
        for label, text in listed
    ]


def heading(title: str, remark: str = "") -> Content:
    return plain(title, "bold") + plain(f"  {remark}" * bool(remark), "$foreground-muted")


class _Text(Widget):
    def __init__(self) -> None:
        super().__init__(classes="document")
        self._parts: Sequence[Part] = ()
        self._by_width: dict[int, list[Content]] = {}

    def show(self, parts: Sequence[Part]) -> None:
        self._parts, self._by_width = parts, {}
        self.refresh(layout=True)

    def _lines(self, width: int) -> list[Content]:
        if width not in self._by_width:
            drawn = (hanging(BLANK, part) if isinstance(part, Content) else part for part in self._parts)
            self._by_width[width] = [line for draw in drawn for line in draw(width)]
        return self._by_width[width]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render(self) -> Content:
        return Content("\n").join(self._lines(self.size.width))


class Document(Pane):
    def __init__(self, title: str = "", id: str | None = None, classes: str = "") -> None:
        self._text = _Text()
        super().__init__(self._text, title=title, id=id, classes=classes)

    def show(self, parts: Iterable[Part]) -> None:
        self._text.show(list(parts))
        self.scroll_home(animate=False, immediate=True)
