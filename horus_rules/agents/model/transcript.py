"""All that was said in one talk, as lines of JSON, each written as it happens."""

import json
from itertools import count
from pathlib import Path

from horus_rules.errors import InputError

FORMAT, VERSION = "horus-transcript", 1


class Transcript:
    """It is given masked text."""

    def __init__(self, folder: Path, stem: str, **heading: object) -> None:
        names = (folder / (f"{stem}.jsonl" if n == 1 else f"{stem}-{n}.jsonl") for n in count(1))
        self.path = next(path for path in names if not path.exists())
        self._write({"format": FORMAT, "version": VERSION, **heading}, "x")

    def note(self, kind: str, **fields: object) -> None:
        self._write({"kind": kind, **fields}, "a")

    def _write(self, entry: dict[str, object], mode: str) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open(mode, encoding="utf-8") as file:
                file.write(json.dumps(entry, default=str) + "\n")
        except OSError as error:
            step = "Make room, and run this again."
            raise InputError(self.path, f"cannot be written ({error.strerror})", step) from None
