"""The tools that read the engine's source and the kernel templates, and nothing else on the machine."""

import io
import os
import tokenize
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from horus_rules.agents.briefing import Briefing
from horus_rules.agents.model.tools import Function, Masked
from horus_rules.agents.replies import PAGE
from horus_rules.errors import HorusError
from horus_rules.lab.kernels.catalogue import SHARED, template_named, templates
from horus_rules.lab.kernels.seams import hooked_engines
from horus_rules.lab.overlay import patched
from horus_rules.masking import Masker

_SUFFIXES = (".py", ".pyi", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp")
_MOST_HITS, _LONGEST_HIT = 40, 200
_CODE_ONLY = (tokenize.NAME, tokenize.OP, tokenize.NUMBER)


class Sources:
    def __init__(self, briefing: Briefing) -> None:
        self._briefing = briefing
        of_the_engine: list[Function] = [self.search_source, self.read_source] if briefing.source else []
        self.tools: list[Function] = [*of_the_engine, self.read_template]

    @cached_property
    def package(self) -> Path:
        if not self._briefing.source:
            raise HorusError("The engine's package was not found.")
        return self._briefing.source.resolve()

    @cached_property
    def _patched(self) -> Mapping[str, str]:
        return patched(self.package, self._briefing.patches)

    def inside(self, path: str) -> str:
        """Its one true name from the package, whatever links lead to it."""
        if not (self.package / path).exists():
            path = path.removeprefix(f"{self.package.name}/")
        place = (self.package / path).resolve()
        if not place.is_relative_to(self.package):
            raise HorusError(f"`{path}` is outside the engine's package. Paths count from there.")
        return place.relative_to(self.package).as_posix()

    def search_source(self, text: str, path: str = "") -> str:
        """Finds the lines of the engine's source that hold this plain text, in any case, under a path."""
        if not text.strip():
            raise HorusError("Give some text to look for.")
        hits = list(islice(self._hits(text.lower(), self.inside(path)), _MOST_HITS + 1))
        if len(hits) > _MOST_HITS:
            hits[-1] = "There are more. Give a longer text, or a path."
        return Masked("\n".join(hits)) or "No line holds that."

    def read_source(self, path: str = "", line: int = 1, lines: int = 120) -> str:
        """Reads a file of the engine as it now runs, or lists a folder. Paths count from its package."""
        name = self.inside(path)
        if (self.package / name).is_dir():
            children = sorted((self.package / name).iterdir())
            shown = (each for each in children if each.is_dir() or each.suffix in _SUFFIXES)
            return " ".join(each.name + "/" * each.is_dir() for each in shown if each.name != "__pycache__")
        if (text := self._text(name)) is None:
            raise HorusError(f"`{path}` is no source file of the engine. Read its folder to list it.")
        return _page(name, text, line, lines, self._briefing.masker)

    def read_template(self, name: str = "", line: int = 1) -> object:
        """Reads a Triton kernel's template, or `_shared`, which they import. With no name, lists them."""
        if name:
            path = SHARED if name == SHARED.stem else template_named(name).path
            return _page(name, path.read_text(encoding="utf-8"), line, PAGE, self._briefing.masker)
        usable = (
            each for each in templates() if self._briefing.workshop.engine.name in hooked_engines(each.name)
        )
        return [
            {"name": each.name, "summary": each.summary, "shape": each.required, "defaults": each.defaults}
            for each in usable
        ]

    def _hits(self, wanted: str, under: str) -> Iterator[str]:
        for name in self._files(under):
            text = self._text(name) or ""
            # What is masked cannot be found either, or it could be guessed letter by letter.
            shown = _masked_code(text, self._briefing.masker) if wanted in text.lower() else ""
            for number, line in enumerate(shown.split("\n"), start=1):
                if wanted in line.lower():
                    yield f"{name}:{number}: {line.strip()[:_LONGEST_HIT]}"

    def _files(self, under: str) -> Iterator[str]:
        yield under
        for folder, inner, files in os.walk(self.package / under):
            inner.sort()
            paths = (Path(folder, file) for file in sorted(files) if file.endswith(_SUFFIXES))
            yield from (path.relative_to(self.package).as_posix() for path in paths if not path.is_symlink())

    def _text(self, name: str) -> str | None:
        path = self.package / name
        with suppress(OSError):
            if path.suffix in _SUFFIXES and path.is_file():
                return self._patched.get(name) or path.read_bytes().decode(errors="replace")
        return None


def _masked_code(text: str, masker: Masker) -> str:
    """`token = ids[0]` would be masked as a secret, so a line with no string and no comment is left alone."""
    before, after = text.split("\n"), masker.text(text).split("\n")
    if before != after and len(before) == len(after):
        worded, read = set[int](), 0
        with suppress(tokenize.TokenError, SyntaxError):
            for token in tokenize.generate_tokens(io.StringIO(text).readline):
                if token.type not in _CODE_ONLY and token.string.strip():
                    worded.update(range(token.start[0] - 1, token.end[0]))
                read = token.end[0]
        for at in set(range(min(read, len(before)))) - worded:
            if not any(secret in before[at] for secret in masker.literals):
                after[at] = before[at]
    return "\n".join(after)


def _page(name: str, text: str, first: int, count: int, masker: Masker) -> Masked:
    """With no number on each line, so that a patch can quote it as it stands."""
    lines, first = _masked_code(text, masker).removesuffix("\n").split("\n"), max(first, 1)
    if first > len(lines):
        raise HorusError(f"{name} has only {len(lines)} lines.")
    page = "\n".join(lines[first - 1 : first - 1 + max(count, 1)])
    if len(page) > PAGE:
        page = page[:PAGE].rpartition("\n")[0] or page[:PAGE]
    last = first + page.count("\n")
    return Masked(f"{name}, lines {first} to {last} of {len(lines)}:\n{page}")
