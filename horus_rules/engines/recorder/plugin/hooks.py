"""Wraps an engine's methods so that nothing we do can change their result or stop the server."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from traceback import extract_tb
from typing import Any

from .journal import Journal


class Hooks:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.active = True

    def wrap(
        self,
        owner: Any,
        name: str,
        before: Callable[..., None] | None = None,
        after: Callable[..., None] | None = None,
    ) -> None:
        """`before` is given the call's arguments, and `after` its result and then its arguments."""
        original = getattr(owner, name)

        @wraps(original)
        def recorded(*args: Any, **kwargs: Any) -> Any:
            if before and self.active:
                try:
                    before(*args, **kwargs)
                except Exception as error:
                    self.give_up(error)
            result = original(*args, **kwargs)
            if after and self.active:
                try:
                    after(result, *args, **kwargs)
                except Exception as error:
                    self.give_up(error)
            return result

        setattr(owner, name, recorded)

    def collect(self, owner: Any, name: str, limit: int) -> deque[Any]:
        """Gathers the arguments of each call that returns true. Far cheaper than `wrap`, and cannot fail."""
        original = getattr(owner, name)
        found: deque[Any] = deque(maxlen=limit)

        def collected(*args: Any, **kwargs: Any) -> Any:
            if result := original(*args, **kwargs):
                found.extend(args)
            return result

        setattr(owner, name, collected)
        return found

    def give_up(self, error: Exception) -> None:
        """Every hook stops, since counts with holes in them would mislead."""
        self.active = False
        frame = extract_tb(error.__traceback__)[-1]
        # Other errors can quote a value, and so a prompt.
        detail = f": {error}" if isinstance(error, (AttributeError, ImportError)) else ""
        self._journal.warn(
            f"this engine version is not understood ({type(error).__name__} at "
            f"{Path(frame.filename).name}:{frame.lineno}{detail}). "
            "The server runs on, and from here only GC pauses are recorded"
        )
