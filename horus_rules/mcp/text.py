"""Turns what the terminal would show into a reply: unwrapped, masked and bounded."""

import io
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from rich.console import Console, RenderableType

from horus_rules.agents.replies import NARROW, bounded_json, bounded_text, page_of
from horus_rules.masking import Masker, secrets_in
from horus_rules.render.layout import print_blocks

_WIDTH = 4_000  # wrapping would cost tokens, and could part a secret from its name
_OPTION_FOR_MORE = re.compile(r"--(?:verbose|all)(?= (?:shows|explains|gives) )")


def printed(printing: Callable[[Console], None]) -> str:
    file = io.StringIO()
    printing(Console(file=file, width=_WIDTH, color_system=None, markup=False, highlight=False, emoji=False))
    return file.getvalue().strip("\n")


def plain(blocks: Iterable[RenderableType]) -> str:
    return printed(lambda console: print_blocks(blocks, console))


def more_by(argument: str, text: str) -> str:
    """Names a tool's argument where the text points to the command line's option for more."""
    return _OPTION_FOR_MORE.sub(f"`{argument}`", text)


def reply(text: str, narrow: str = NARROW, *, keep_end: bool = False) -> str:
    return bounded_text(_masker().text(text), narrow, keep_end=keep_end)


def json_reply(data: Any, narrow: str) -> str:
    return bounded_json(_masker().document(data), narrow)


def page_reply(text: str, page: int, narrow: str = "") -> str:
    return page_of(_masker().text(text), page, narrow)


def _masker() -> Masker:
    return Masker(secrets_in((), os.environ))
