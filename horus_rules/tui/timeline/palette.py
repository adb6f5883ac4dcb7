"""Each kind's colour, from the style sheet, and the letter that stands for it where there is no colour."""

from functools import cache

from rich.style import Style
from textual.color import Color
from textual.widget import Widget

# A kind takes its own entry, else that of the part before its dot.
_LETTERS = {
    "gemm": "G",
    "moe": "M",
    "moe_routing": "m",
    "attention": "A",
    "linear_attention": "L",
    "norm": "N",
    "activation": "a",
    "elementwise": "e",
    "quant": "Q",
    "rope": "r",
    "kv_write": "K",
    "sampling": "S",
    "comm": "X",
    "other": "o",
    "replay": "R",
    "copy": "C",
    "idle": " ",
    "prefill": "P",
    "decode": "D",
    "mixed": "B",
    "step": "-",
    "range": "n",
    "operator": "t",
    "span": "p",
    "call": "c",
    "sync": "W",
    "pause": "!",
    "evidence": "*",
    "sample": " ",
}
_SAME = {"batch": "step", "span.overhead": "pause"}
_PARTS = ("lane", "text", "muted", "cursor")

SHADES = 4
CLASSES = {f"timeline--{name}" for name in (*_LETTERS, *_PARTS)}


@cache
def paint_of(kind: str) -> str:
    group, _, own = kind.partition(".")
    # The words of a gap's cause, and `other` and `idle` after a dot, have other meanings as entries.
    is_apart = group != "idle" and own not in ("other", "idle")
    named = (_SAME.get(kind), own * is_apart, _SAME.get(group), group)
    return next((name for name in named if name in _LETTERS), "evidence")


def letter_of(kind: str) -> str:
    return _LETTERS[paint_of(kind)]


class Palette:
    def __init__(self, widget: Widget) -> None:
        self.has_colour = not widget.app.no_color
        self._page = widget.background_colors[1]
        self._colours = {
            name: self._page + widget.get_component_styles(f"timeline--{name}").color
            for name in (*_LETTERS, *_PARTS)
        }
        self.style = cache(self._style)
        self.written_on = cache(self._written_on)

    def colour(self, paint: str) -> Color:
        return self._colours[paint if self.has_colour or paint in _PARTS else "text"]

    def _style(self, ink: str, ground: str | None = None, bold: bool = False, faint: bool = False) -> Style:
        behind = self.colour(ground) if ground and (self.has_colour or ground != "lane") else self._page
        colour = self.colour(ink).blend(behind, 0.55) if faint else self.colour(ink)
        return Style(
            color=colour.rich_color, bgcolor=behind.rich_color, bold=bold, dim=faint and not self.has_colour
        )

    def _written_on(self, paint: str, bold: bool = False, shade: int = 0) -> Style:
        if not self.has_colour:
            return self._style("text", bold=bold) + Style(reverse=True)
        ground = self.colour(paint).lighten(shade * 0.04)
        return Style(color=ground.get_contrast_text(1).rich_color, bgcolor=ground.rich_color, bold=bold)
