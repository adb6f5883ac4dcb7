"""The templates, as their source describes them. Nothing is imported, so no torch is needed."""

import ast
import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from horus_rules.errors import HorusError, did_you_mean
from horus_rules.resources import KERNELS
from horus_rules.text_files import read_typed

SHARED = KERNELS / "_shared.py"


@dataclass(frozen=True)
class Template:
    name: str
    summary: str
    required: list[str]
    defaults: dict[str, Any]

    @property
    def path(self) -> Path:
        return KERNELS / f"{self.name}.py"

    def digest(self) -> str:
        """Changes with the kernel, so that old timings are not taken for its own."""
        return hashlib.sha256(self.path.read_bytes() + SHARED.read_bytes()).hexdigest()[:16]


@dataclass(frozen=True)
class Source:
    """A candidate's file, as it was when it was timed."""

    file: str
    digest: str


def source_of(file: Path | None) -> Source | None:
    return Source(str(file), hashlib.sha256(read_typed(file).encode()).hexdigest()[:16]) if file else None


def templates() -> list[Template]:
    return [*map(_read, _files().values())]


def template_named(name: str) -> Template:
    known = _files()
    if name not in known:
        raise HorusError(f"there is no template `{name}`{did_you_mean(name, known)}")
    return _read(known[name])


def _files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(KERNELS.glob("[!_]*.py"))}


@cache
def _read(path: Path) -> Template:
    module = ast.parse(path.read_bytes())
    (shape,) = (node for node in module.body if isinstance(node, ast.ClassDef) and node.name == "Shape")
    fields = {ast.unparse(node.target): node.value for node in shape.body if isinstance(node, ast.AnnAssign)}
    return Template(
        name=path.stem,
        summary=" ".join((ast.get_docstring(module) or "").split("\n\n")[0].split()),
        required=[name for name, value in fields.items() if value is None],
        defaults={name: ast.literal_eval(value) for name, value in fields.items() if value},
    )
