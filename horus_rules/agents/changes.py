"""A proposal that is ready to run, and the server's command with several of those in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from horus_rules.engines.serving import Engine
from horus_rules.errors import HorusError
from horus_rules.lab.overlay import Edit, build_overlay
from horus_rules.lab.stored import Record
from horus_rules.lab.verify.command import SEARCH_PATH, Command, setting_named

PACKAGE = "{package}"


class Change(Record):
    """It names no place on this machine, so it can be applied on another."""

    words: tuple[str, ...] = ()  # `{package}` stands for that folder
    without: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    package: str | None = None  # the folder of an exported kernel, from the campaign's or the bundle's
    proof: str | None = None  # a pattern that the server's log matches only if the code ran


@dataclass(frozen=True)
class Assembly:
    """Where the changes are put together."""

    engine: Engine
    baseline: Command
    source: Path | None  # the engine's installed package, which is only read
    packages: Path  # what `Change.package` counts from
    overlays: Path  # gets a folder for each set of patches
    installed: Path | None = None  # if `source` is a copy of the package that another machine has there

    def command(self, changes: Sequence[Change]) -> Command:
        """A later change wins over an earlier one. Raises `HorusError` if a patch does not apply."""
        command = self.baseline
        for change in changes:
            folder = str((self.packages / (change.package or "")).resolve())
            words = [word.replace(PACKAGE, folder) if change.package else word for word in change.words]
            removed = [setting_named(word, self.engine) for word in change.without]
            command = command.changed(self.engine, words, removed)
        if not (patches := [change.edits for change in changes if change.edits]):
            return command
        if not self.source:
            raise HorusError("The engine's package was not found, so it cannot be patched.")
        overlay = build_overlay(self.source, patches, self.overlays, self.installed)
        return command.changed(self.engine, [f"{SEARCH_PATH}={overlay}"])
