"""Finds an engine's package in a folder or a wheel, and reads its Python files as text."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from horus_rules import limits
from horus_rules.errors import InputError
from horus_rules.text_files import too_large

_WHAT_TO_GIVE = "Give vLLM's or SGLang's package folder, the site-packages above it, a checkout or a wheel."


@dataclass(frozen=True)
class Layout:
    """Where an engine keeps things, as patterns over paths inside its package."""

    engine: str
    arguments: str  # the class that holds the parsed command line
    marker: str
    parsers: str
    environment: str


LAYOUTS = (
    Layout(
        "vllm",
        arguments="EngineArgs",
        marker=r"engine/arg_utils\.py",
        parsers=r"engine/arg_utils\.py|entrypoints/(\w+/)?cli_args\.py",
        environment=r"envs\.py",
    ),
    Layout(
        "sglang",
        arguments="ServerArgs",
        marker=r"(srt/)?server_args\.py",
        parsers=r"(srt/)?(server_args|arg_groups/fields/\w+)\.py",
        environment=r"(srt/)?environ\.py",
    ),
)
# Code that a language-model server never runs. SGLang's diffusion server has flags of its own.
_NOT_SERVING = re.compile(r"(^|/)(tests?|benchmarks?|multimodal_gen|\.[^/]*)/|(^|/)(test|bench)_[^/]*$")
_PREFIXES = ("", "vllm/", "sglang/", "python/sglang/")
_VERSION = re.compile(r"""^__version__\b.*= *["']([^"']+)["']""", re.MULTILINE)


@dataclass(frozen=True)
class Package:
    path: Path
    layout: Layout
    prefix: str  # from `path` to the package
    files: list[str]  # relative to `path`

    def matching(self, pattern: str) -> list[str]:
        return [file for file in self.files if re.fullmatch(pattern, file.removeprefix(self.prefix))]

    def on_disk(self) -> list[Path]:
        return [self.path / file for file in self.files] if self.path.is_dir() else [self.path]

    def read(self) -> dict[str, str]:
        try:
            if self.path.is_dir():
                return {file: _decode((self.path / file).read_bytes()) for file in self.files}
            with zipfile.ZipFile(self.path) as wheel:
                if sum(wheel.getinfo(file).file_size for file in self.files) > limits.SOURCE_BYTES:
                    raise too_large(self.path, limits.SOURCE_BYTES, "its Python source")
                return {file: _decode(wheel.read(file)) for file in self.files}
        except _UNREADABLE as error:
            raise _unreadable(self.path, error) from None

    def version(self, texts: dict[str, str]) -> str | None:
        stated = (_VERSION.search(texts[file]) for file in self.matching(r"_?version\.py"))
        return next((found[1] for found in stated if found), None)


_UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def find_package(path: Path) -> Package:
    try:
        if path.is_dir():
            found = [_package(path, prefix, _files_under(path, prefix)) for prefix in _PREFIXES]
        elif path.is_file():
            with zipfile.ZipFile(path) as wheel:
                names = wheel.namelist()
            found = [_package(path, p, [n for n in names if n.startswith(p)]) for p in _PREFIXES]
        else:
            raise InputError(path, "no such file or folder", _WHAT_TO_GIVE)
    except _UNREADABLE as error:
        raise _unreadable(path, error) from None
    match [package for package in found if package]:
        case [package]:
            return package
        case []:
            raise InputError(path, "there is no engine's source here", _WHAT_TO_GIVE)
        case several:
            folders = " or ".join(str(path / package.prefix) for package in several)
            raise InputError(path, "this holds more than one engine", f"Give {folders}.")


def _package(path: Path, prefix: str, names: list[str]) -> Package | None:
    inner = sorted(name.removeprefix(prefix) for name in names if name.endswith(".py"))
    for layout in LAYOUTS:
        if any(re.fullmatch(layout.marker, name) for name in inner):
            return Package(path, layout, prefix, [prefix + n for n in inner if not _NOT_SERVING.search(n)])
    return None


def _files_under(path: Path, prefix: str) -> list[str]:
    """Looks two levels down for a marker first, so that a home folder is refused without being walked."""
    root = path / prefix
    near = (file.relative_to(root).as_posix() for depth in ("*.py", "*/*.py") for file in root.glob(depth))
    if not any(re.fullmatch(layout.marker, name) for name in near for layout in LAYOUTS):
        return []
    return [file.relative_to(path).as_posix() for file in _walk(root) if file.is_file()]


def _walk(root: Path) -> Iterator[Path]:
    for folder, _, names in os.walk(root):
        yield from (Path(folder, name) for name in names if name.endswith(".py"))


def _decode(content: bytes) -> str:
    text = content.decode("utf-8-sig", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _unreadable(path: Path, error: Exception) -> InputError:
    if isinstance(error, OSError):
        culprit = Path(error.filename or path)
        return InputError(culprit, f"cannot be read ({error.strerror})", "Check its permissions.")
    return InputError(path, f"this is not an intact wheel ({error})", f"Download it again. {_WHAT_TO_GIVE}")
