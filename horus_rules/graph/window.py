"""The part of a trace that the user asks to have judged."""

from dataclasses import dataclass
from typing import Literal

from horus_rules.errors import HorusError
from horus_rules.units import parse_duration


@dataclass(frozen=True)
class Window:
    mode: Literal["auto", "all", "range"]
    start: int = 0
    end: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Window":
        if text == "auto":
            return cls("auto")
        if text == "all":
            return cls("all")
        if text.count(":") != 1:
            raise HorusError(f"`{text}` is not a window. Write auto, all or START:END, such as 1.5s:2s.")
        start, end = (parse_duration(part) if part.strip() else None for part in text.split(":"))
        if end is not None and end <= (start or 0):
            raise HorusError(f"The window `{text}` is empty. Its end must come after its start.")
        return cls("range", start or 0, end)

    def for_baseline(self) -> "Window":
        """A range counts from one run's own start, and means nothing in another."""
        return Window("auto") if self.mode == "range" else self
