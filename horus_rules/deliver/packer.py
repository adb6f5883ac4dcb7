"""Puts files into a bundle. Each passes through the scrubber, and what stays behind is noted."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from horus_rules.deliver.contents import Input
from horus_rules.deliver.scrubber import Scrubber
from horus_rules.deliver.sums import sha256
from horus_rules.errors import InputError
from horus_rules.ingest.files import open_content
from horus_rules.lab.capture.scrub import copy_masked
from horus_rules.masking import Masker
from horus_rules.text_files import encoding_of
from horus_rules.units import format_bytes

# The parts of a capture whose formats have no place for a prompt.
_OF_FIGURES = re.compile(r"(?:capture|flags|config|gil)\.json|(?:client|metrics|nvml|.*\.recording)\.jsonl")
_LARGEST_TRACE = 256 * 2**20


@dataclass
class Packer:
    folder: Path
    scrubber: Scrubber
    masker: Masker
    with_prompts: bool
    left_out: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    captures: dict[Path, str] = field(default_factory=dict)

    def text(self, name: str, text: str) -> str:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(text.encode(errors="backslashreplace"))
        return name

    def record(self, name: str, record: BaseModel) -> None:
        self.text(name, record.model_dump_json(indent=1) + "\n")

    def prose(self, source: Path, name: str) -> str | None:
        """What a model wrote or was told. JSON Lines stay that."""
        if (text := self._read(source)) is None:
            return None
        is_json = source.suffix == ".jsonl"
        return self.text(
            name, "\n".join(map(self._json, text.split("\n"))) if is_json else self.scrubber.prose(text)
        )

    def package(self, source: Path, name: str) -> str | None:
        if not (files := [*_files(source)]):
            self.left_out.append(f"The kernel package {source} had gone.")
        for path, own in files:
            if (text := self._read(path)) is not None:
                self.text(f"{name}/{own}", self.code(text, f"{name}/{own}"))
        return name if files else None

    def code(self, text: str, name: str) -> str:
        if (clean := self.scrubber.code(text)) != text:
            self.left_out.append(f"{name} held a secret, so it is not quite what ran.")
        return clean

    def capture(self, source: Path, name: str, foreign: bool = False) -> str:
        if (key := source.resolve()) in self.captures:
            return self.captures[key]
        if not (files := [*_files(source)]):
            self.left_out.append(f"The capture {source} had gone.")
            return ""
        self.captures[key] = name
        for path, own in files:
            if path.suffix != ".log" and not _OF_FIGURES.fullmatch(path.name):
                self._trace(path, f"{name}/{own}")
            elif (text := self._read(path)) is not None:
                is_log = path.suffix == ".log"
                clean = self.scrubber.log(text, foreign=foreign) if is_log else self.scrubber.secrets(text)
                self.text(f"{name}/{own}", clean)
        return name

    def input(self, key: str, source: Path, measured: str | None = None) -> Input:
        """`measured` is the sum that it had when it was sent, where that is known."""
        name = None
        if self.with_prompts and (text := self._read(source)) is not None:
            name = f"inputs/{key.replace('.', '-')}-{plain_name(source.name).removesuffix('.gz')}"
            self.text(name, self.code(text, name))
        digest = sha256(source) if source.is_file() else None
        if measured and digest != measured:
            self.cautions.append(f"The `{key}` has {'changed' if digest else 'gone'} since it was measured.")
        path = self.scrubber.secrets(str(source.absolute()))
        return Input(key=key, path=path, sha256=measured or digest, bundled=name)

    def _trace(self, source: Path, name: str) -> None:
        """Its operators' arguments and its ranges' names could be anything, and are too many to vet."""
        if not self.with_prompts:
            return
        if (size := source.stat().st_size) > _LARGEST_TRACE:
            self.left_out.append(f"{source}, for its size of {format_bytes(size)}.")
            return
        try:
            copy_masked(source, self.folder / name, self.masker)
        except (InputError, sqlite3.Error):
            self.left_out.append(f"{source}, which is damaged.")

    def _json(self, line: str) -> str:
        with suppress(ValueError, RecursionError):
            return json.dumps(self.scrubber.document(json.loads(line), all_prose=True))
        return self.scrubber.prose(line)

    def _read(self, source: Path) -> str | None:
        try:
            with open_content(source) as content:
                raw = content.whole()
        except InputError as error:
            self.left_out.append(f"{source}: {error.cause}.")
            return None
        return raw.decode(encoding_of(raw), errors="replace")


def plain_name(name: str) -> str:
    """A name that needs no quoting in a link, a shell or a list of sums."""
    return re.sub(r"[^A-Za-z0-9_.+-]+", "-", name)[:100]


def _files(folder: Path) -> Iterator[tuple[Path, str]]:
    """With their names in a bundle. Not caches or hidden files, nor links, which could lead anywhere."""
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if (
            path.is_file()
            and not path.is_symlink()
            and not any(p.startswith((".", "__pycache__")) for p in parts)
        ):
            yield path, "/".join(map(plain_name, parts))
