"""Keeps text from a trace or a rule from acting on the terminal."""

import io
import re
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDEST, _WIDTH_IN_A_FILE = 120, 100


def inert(text: str) -> str:
    """Spells out control characters, escape codes among them."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def console() -> "Console":
    """Reads no markup in what it prints."""
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    terminal = Console(markup=False, highlight=False, emoji=False)
    terminal.width = min(terminal.width, _WIDEST) if sys.stdout.isatty() else _WIDTH_IN_A_FILE
    return terminal
