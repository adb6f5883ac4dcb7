"""The text around a line of the engine. A capture holds only an index of the source, so it is looked for."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from horus_rules.diagnose.browse.listing import values
from horus_rules.diagnose.browse.rows import Row
from horus_rules.engines.source.package import Package, find_package
from horus_rules.errors import HorusError
from horus_rules.graph.model import Graph

_LOG_HEAD = 2**20


@dataclass(frozen=True)
class SourceText:
    file: str
    line: int
    text: str | None  # the whole file; None if the release that was indexed is not on this machine
    indexed: str | None  # the line itself, where the index has it


class EngineSource:
    """Files are only read, and only those inside a package of the release that was indexed."""

    def __init__(self, graph: Graph, given: Path | None) -> None:
        self._graph, self._given = graph, given

    def at(self, site: Row) -> SourceText:
        (fields,) = values(self._graph, site)
        found = SourceText(fields["file"], fields["line"], None, fields["code"])
        for package in self._packages:
            for file in {found.file, package.prefix + found.file}.intersection(package.files):
                text = replace(package, files=[file]).read()[file]
                line = "".join(text.split("\n")[found.line - 1 : found.line]).strip()
                if line and line.startswith(found.indexed or ""):  # else it was edited since
                    return replace(found, text=text)
        return found

    @cached_property
    def _packages(self) -> list[Package]:
        notes, found = self._graph.notes, []
        for path in [self._given] if self._given else dict.fromkeys(self._likely_places()):
            with suppress(HorusError):
                package = find_package(path)
                version = package.version(replace(package, files=package.matching(r"_?version\.py")).read())
                if self._given or version == notes.source_version:
                    found.append(package)
        return found

    def _likely_places(self) -> Iterator[Path]:
        """Where the server's log says that it ran from, this environment, and that of its command."""
        # The name comes from a capture, and to find `a.b` Python would import `a`.
        if not (engine := self._graph.notes.source_engine or "").isidentifier():
            return
        for log in (Path(path) for path, kind in self._graph.notes.inputs if kind == "log"):
            with suppress(OSError), log.open(errors="replace") as file:
                mentioned = re.findall(rf"(?<![\w./])(/[\w./+-]+-packages/{engine})/", file.read(_LOG_HEAD))
                yield from map(Path, mentioned)
        if spec := find_spec(engine):
            yield from map(Path, spec.submodule_search_locations or ())
        if command := shutil.which(engine):
            yield from Path(command).resolve().parent.parent.glob(f"lib/python*/*-packages/{engine}")
