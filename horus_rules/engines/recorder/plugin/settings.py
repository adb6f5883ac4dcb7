"""An engine's resolved configuration as flat text, without secrets."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum
from typing import Any

_SECRET = re.compile(
    r"(^|[._])(keys?|token|secrets?|password|passwd|credentials?|auth|authorization|headers)$|api_?key", re.I
)
_WORD = re.compile(r"[\w./+:, -]{0,200}")  # not a template, JSON, or an address with a password or a query
_LONGEST_LIST = 256


def fields_of(config: Any) -> dict[str, Any]:
    names = getattr(config, "__struct_fields__", None) or getattr(config, "__dataclass_fields__", ())
    return {name: getattr(config, name, None) for name in names if not name.startswith("_")}


def flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Leaves out dictionaries and free text, where a secret can hide under any name."""
    for name, value in values.items():
        if _SECRET.search(name):
            continue
        if (text := _spell(value)) is not None:
            yield prefix + name, text
        elif prefix.count(".") < 3:
            yield from flatten(fields_of(value), f"{prefix}{name}.")


def _spell(value: Any) -> str | None:
    if isinstance(value, Enum):
        return _spell(value.value if isinstance(value.value, str) else value.name)
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, (int, float)):
        return str(value)
    if isinstance(value, str):
        return value if _WORD.fullmatch(value) else None
    if isinstance(value, (list, tuple)) and len(value) <= _LONGEST_LIST:
        items = [text for text in map(_spell, value) if text is not None]
        return f"[{', '.join(items)}]" if len(items) == len(value) else None
    if type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.")
    return None
