"""An engine's resolved configuration as flat text, without secrets."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

_SECRET = re.compile(r"^_|(^|_)(keys?|auth|headers)(_|$)|token$|apikey|secret|passw|credential", re.I)
_WORD = re.compile(r"(?!-)[\w./+:,-]{0,200}")  # not a flag, prose, JSON, or an address with a password
_LONGEST_LIST = 256


def fields_of(config: Any) -> dict[str, Any]:
    names = [field.name for field in fields(config)] if is_dataclass(config) else []
    return {name: getattr(config, name) for name in names if hasattr(config, name)}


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
        as_typed = isinstance(value, int) or isinstance(value.value, str)
        return _spell(value.value if as_typed else value.name)
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, (int, float)):
        return str(value)
    if isinstance(value, str):
        return value if _WORD.fullmatch(value) else None
    if isinstance(value, (list, tuple)) and len(value) <= _LONGEST_LIST:
        plain = all(isinstance(item, (int, float, str)) and _spell(item) is not None for item in value)
        return json.dumps(value) if plain else None
    if type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.")
    return None
