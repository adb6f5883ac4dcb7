"""Reads JSON as benchmarks write it: with a bare `Infinity`, and with records appended to a file."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from horus_rules.errors import InputError
from horus_rules.ingest.records.text import decodable, is_json, read_text

RUN_AGAIN = "Give the file as the tool wrote it, whole."
_KEY = re.compile(r'"(\w+)"\s*:')
_BETWEEN = re.compile(r"\s*")


@dataclass(frozen=True)
class Document:
    """A JSON object whose fields are reached by dotted names. A missing or null one is None."""

    path: Path
    fields: dict[str, Any]

    def get(self, name: str) -> Any:
        value: Any = self.fields
        for key in name.split("."):
            if isinstance(value, list):
                value = value[0] if value and key == "0" else None
            else:
                value = value.get(key) if isinstance(value, dict) else None
        return value

    def number(self, *names: str) -> float | None:
        """The first of these that is there."""
        for name in names:
            if (value := self.get(name)) is None:
                continue
            try:
                number = float(str(value))
            except ValueError:
                number = -1
            if number < 0:
                cause = f"`{name}` is {json.dumps(value)[:40]}, and not a number of zero or more"
                raise InputError(self.path, cause, RUN_AGAIN)
            return number if math.isfinite(number) else None
        return None

    def whole(self, *names: str, times: int = 1) -> int | None:
        return None if (number := self.number(*names)) is None else round(number * times)

    def text(self, *names: str) -> str | None:
        return next((value for name in names if isinstance(value := self.get(name), str) and value), None)

    def part(self, name: str) -> "Document":
        return Document(self.path, value if isinstance(value := self.get(name), dict) else {})


def keys_of(head: str) -> set[str]:
    """The keys of the first record, or all that are in sight if it does not end within the head."""
    if not is_json(head) or '"traceEvents"' in head:
        return set()
    try:
        return set(next(_records(head.removeprefix("\ufeff")), ()))
    except (ValueError, RecursionError):
        return set(_KEY.findall(head))


def read_documents(path: Path) -> list[Document]:
    try:
        documents = [Document(path, record) for record in _records(decodable(read_text(path)))]
    except json.JSONDecodeError as error:
        cause = f"the JSON is damaged or cut short at line {error.lineno}, column {error.colno}"
        raise InputError(path, cause, RUN_AGAIN) from None
    except (ValueError, RecursionError):
        raise InputError(path, "the JSON is nested too deeply, or has too long a number", RUN_AGAIN) from None
    if not documents:
        raise InputError(path, "the JSON has no records", RUN_AGAIN)
    return documents


def _records(text: str) -> Iterator[dict[str, Any]]:
    decoder, position = json.JSONDecoder(), 0
    while (gap := _BETWEEN.match(text, position)) and gap.end() < len(text):
        value, position = decoder.raw_decode(text, gap.end())
        yield from (
            item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)
        )
