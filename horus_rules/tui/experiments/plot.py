"""Each pair's two runs, and beneath them the interval, on one scale on which the control's mean is x1."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from textual.content import Content

from horus_rules.lab.verify.verdict import PairResult, Verdict
from horus_rules.tui.text import plain
from horus_rules.tui.widgets.document import BLANK, hanging
from horus_rules.units import format_number, format_share

_MUTED, _FAINT, _CEILING = "$foreground-muted", "$foreground 35%", "$text-warning"
_CONTROL, _CANDIDATE = ("○", "bold $text-primary"), ("●", "bold $text-accent")
_OUTCOMES = {"better": "$text-success", "worse": "$text-error"}
_STEPS = (0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 100)
_REACH = 0.75  # how many times its span the scale grows on a side, to take in the interval or the ceiling
_DOUBLINGS = (2, 0.5, 4, 0.25, 8, 0.125, 16)
_TICK_ROOM, _NARROWEST = 8, 16

Cell = tuple[str, str]  # a character and its style


@dataclass(frozen=True)
class Scale:
    """Logarithmic, so that half and double are equally far from 1."""

    low: float
    high: float
    width: int

    def __call__(self, ratio: float) -> int:
        """1 is in the middle of a cell, so that the margin is drawn evenly about it."""
        cells = (self.width - 1) / math.log(self.high / self.low)
        return round(math.log(ratio) * cells) - round(math.log(self.low) * cells)

    def holds(self, ratio: float) -> bool:
        return 0 <= self(ratio) < self.width

    def clipped(self, ratio: float) -> int:
        return min(max(self(ratio), 0), self.width - 1)

    def ticks(self) -> list[float]:
        """Round ratios, outward from 1, with room for their labels."""
        step = next((each for each in _STEPS if self(1 + each) - self(1) >= _TICK_ROOM), _STEPS[-1])
        above = (1 + step * n if step <= 1 else step * n for n in range(1, math.ceil(self.high / step) + 1))
        below = (1 - min(step, 0.1) * n for n in range(1, round(1 / min(step, 0.1))))
        ticks = [1.0]
        for ratio in filter(self.holds, (*_DOUBLINGS * (step >= 1), *above, *below)):
            if all(abs(self(ratio) - self(each)) >= _TICK_ROOM for each in ticks):
                ticks.append(ratio)
        return ticks


@dataclass(frozen=True)
class Plot:
    pairs: Sequence[PairResult]  # the last may have only one of its runs yet
    verdict: Verdict
    margin: float
    ceiling: float | None

    def __call__(self, width: int) -> Iterator[Content]:
        rows = [("pair", "○ control", "● candidate", "ratio"), *map(_figures, self.pairs)]
        rows += [("all", "", "", f"x{self.verdict.ratio:.3f}")] if self.verdict.ratio else []
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        head, *leads = ("  ".join(map(str.rjust, row, widths)) + "  " for row in rows)
        scale = self._scale(max(width - len(head), _NARROWEST))
        titles = plain(head, _MUTED).highlight_regex("○", style=_CONTROL[1])
        yield titles.highlight_regex("●", style=_CANDIDATE[1]) + self._over(scale)
        for pair, lead in zip(self.pairs, leads, strict=False):
            yield plain(lead, _MUTED if pair.void else "") + _joined(self._pair(pair, scale))
        if self.verdict.ratio:
            yield plain(leads[-1], "bold") + _joined(self._interval(self.verdict.ratio, scale))
        yield from (Content.blank(len(head)) + line for line in _axis(scale))
        yield from hanging(BLANK, plain(self._key(scale(1 + self.margin) > scale(1)), _MUTED))(width)

    @property
    def _base(self) -> float:
        """The controls that count; before there is one, whatever has been measured."""
        counted = [pair.control for pair in self.pairs if pair.control and pair.candidate and not pair.void]
        return geometric_mean(counted or [pair.control or pair.candidate or 1 for pair in self.pairs])

    def _scale(self, width: int) -> Scale:
        runs = [each / self._base for pair in self.pairs for each in (pair.control, pair.candidate) if each]
        needed = [*runs, 1 + 2 * self.margin, 1 / (1 + 2 * self.margin)]
        reach = max((max(needed) / min(needed)) ** _REACH, 1.1)
        wished = filter(None, (*(self.verdict.interval or ()), self.ceiling))
        needed += [each for each in wished if min(needed) / reach <= each <= max(needed) * reach]
        edge = (max(needed) / min(needed)) ** (2 / width)
        return Scale(min(needed) / edge, max(needed) * edge, width)

    def _ground(self, scale: Scale) -> list[Cell]:
        cells = [(" ", "")] * scale.width
        for at in range(scale.clipped(1 / (1 + self.margin)), scale.clipped(1 + self.margin) + 1):
            cells[at] = "░", _FAINT
        cells[scale(1)] = "│", _MUTED
        if self.ceiling and scale.holds(self.ceiling):
            cells[scale(self.ceiling)] = "┊", _CEILING
        return cells

    def _over(self, scale: Scale) -> Content:
        if not self.ceiling:
            return BLANK
        label, at = f"predicted ≤ x{self.ceiling:.2f}", scale.clipped(self.ceiling)
        if len(label) > max(at - 1, scale.width - at - 2):  # part of a number would read as another
            label = label.removeprefix("predicted ")
        mark = "┊" if scale.holds(self.ceiling) else "→"
        text = f"{label} {mark}".rjust(at + 1) if at > len(label) else f"{' ' * at}{mark} {label}"
        return plain(text, _CEILING)

    def _pair(self, pair: PairResult, scale: Scale) -> list[Cell]:
        cells, runs = self._ground(scale), ((pair.control, _CONTROL), (pair.candidate, _CANDIDATE))
        places = [(scale(rate / self._base), mark) for rate, mark in runs if rate]
        if len(places) > 1 and not pair.void:
            for at in range(*sorted(at for at, _ in places)):
                cells[at] = ("─", _FAINT) if cells[at][0] == " " else cells[at]
        for at, mark in places:
            is_shared = cells[at] == _CONTROL
            cells[at] = ("x", _MUTED) if pair.void else ("◉", mark[1]) if is_shared else mark
        return cells

    def _interval(self, ratio: float, scale: Scale) -> list[Cell]:
        cells, style = self._ground(scale), f"bold {_OUTCOMES.get(self.verdict.outcome, '')}".strip()
        if self.verdict.interval:
            low, high = self.verdict.interval
            for at in range(scale.clipped(low), scale.clipped(high)):
                cells[at] = "┿" if at == scale(1) else "━", style
            cells[scale.clipped(low)] = "┣" if scale.holds(low) else "<", style
            cells[scale.clipped(high)] = "┫" if scale.holds(high) else ">", style
        cells[scale.clipped(ratio)] = "◆", style
        return cells

    def _key(self, shows_margin: bool) -> str:
        keys = [f"{'░ ' * shows_margin}margin {format_share(self.margin)}"]
        if interval := self.verdict.interval:
            sure = f"{(self.verdict.confidence or 0) * 100:.4g}%"
            keys.insert(0, f"┣━◆━┫ {sure} interval, {interval[0]:.3f} to {interval[1]:.3f}")
        return "   ".join(keys + ["x void"] * any(pair.void for pair in self.pairs))


def _figures(pair: PairResult) -> tuple[str, str, str, str]:
    control, candidate = (format_number(rate) if rate else "-" for rate in (pair.control, pair.candidate))
    ratio = f"x{pair.candidate / pair.control:.3f}" if pair.control and pair.candidate else ""
    return str(pair.number), control, candidate, "void" if pair.void else ratio


def _axis(scale: Scale) -> Iterator[Content]:
    line, labels = ["─"] * scale.width, [" "] * scale.width
    for ratio in scale.ticks():
        label = f"x{ratio:.3g}"
        start = min(max(scale(ratio) - len(label) // 2, 0), scale.width - len(label))
        line[scale(ratio)], labels[start : start + len(label)] = "┼" if ratio == 1 else "┬", label
    return (plain("".join(each), _MUTED) for each in (line, labels))


def _joined(cells: list[Cell]) -> Content:
    return Content.assemble(*((mark, style) if style else mark for mark, style in cells))
