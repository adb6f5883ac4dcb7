"""A private folder for each running server, with its unmasked log and a record of its processes."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from horus_rules.lab.capture.processes import Family
from horus_rules.masking import Masker

_LOG, _MOST_LOG_BYTES = "server-0/server.log", 16 * 2**20


def scratch_name(experiment: int, run: int) -> str:
    return f"{experiment}-{run}"


class Scratch:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def open(self, name: str) -> tuple[Path, Family]:
        self.remove(name)
        (folder := self._folder / name).mkdir(parents=True)
        return folder, Family(folder / "family.json")

    def remove(self, name: str) -> None:
        shutil.rmtree(self._folder / name, ignore_errors=True)

    def names(self) -> list[str]:
        return [folder.name for folder in self._folder.glob("*") if folder.is_dir()]

    def log(self, name: str, masker: Masker, most_bytes: int = _MOST_LOG_BYTES) -> str:
        """Its end."""
        with suppress(OSError), (self._folder / name / _LOG).open("rb") as file:
            if file.seek(max(os.fstat(file.fileno()).st_size - most_bytes, 0)):
                file.readline()  # half a line could hold a secret without its name
            return masker.text(file.read().decode(errors="replace"))
        return ""

    def mirror(self, name: str, log: str) -> None:
        """The end of the log of a server on another machine."""
        with suppress(OSError):  # a full disk is told when a run is saved
            (path := self._folder / name / _LOG).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(log, encoding="utf-8")

    def end_those_left(self) -> int:
        """The processes of an owner that was killed. Returns how many were still running."""
        return sum(Family.end_those_left_in(record) for record in self._folder.glob("*/family.json"))
