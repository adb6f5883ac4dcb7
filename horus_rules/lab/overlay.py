"""Patches an engine without touching it: a folder for PYTHONPATH, of links to all but the edited files."""

import ast
import difflib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from horus_rules.errors import HorusError, did_you_mean
from horus_rules.lab.stored import Record

_ANNOUNCEMENT = '\n__import__("sys").stderr.write("{}\\n")\n'


class Edit(Record):
    file: str  # from the engine's package
    old: str  # must occur once
    new: str


Patch = Sequence[Edit]


def patched(package: Path, patches: Sequence[Patch]) -> dict[str, str]:
    """The new text of each file that they edit. Raises `HorusError` for one that does not apply."""
    texts: dict[str, str] = {}
    for patch in patches:
        for edit in patch:
            file = str(PurePosixPath(edit.file))
            text = texts[file] if file in texts else _read(package, file)
            if (found := text.count(edit.old)) != 1 or not edit.old:
                how = "does not occur" if not found else f"occurs {found} times, and must occur once,"
                raise HorusError(f"The patch does not apply: its old text {how} in {file}.")
            if edit.old == edit.new:
                raise HorusError(f"The patch changes nothing in {file}.")
            texts[file] = text.replace(edit.old, edit.new)
        for file, text in texts.items():
            _require_python(file, text)
    return texts


def diff_of(package: Path, patch: Patch, earlier: Sequence[Patch] = ()) -> str:
    """For `patch -p1` in the folder that holds the package, once the earlier ones are applied."""
    before, after = patched(package, earlier), patched(package, [*earlier, patch])
    lines: list[str] = []
    for file, text in after.items():
        old = before[file] if file in before else _read(package, file)
        name = f"{package.name}/{file}"
        lines += difflib.unified_diff(_lines(old), _lines(text), f"a/{name}", f"b/{name}")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def proof_of(patch: Patch) -> str:
    """What a server logs when it imports a file that this patch edits."""
    return f"horus-rules: patch {_digest([edit.model_dump() for edit in patch])} is loaded"


def build_overlay(
    package: Path, patches: Sequence[Patch], parent: Path, installed: Path | None = None
) -> Path:
    """The same patches on the same package give the same folder, which is made once.

    If `package` is a copy, `installed` is the one that the links lead to, on the machines that have it.
    """
    texts = patched(package, patches)
    for patch in patches:
        for file in dict.fromkeys(str(PurePosixPath(edit.file)) for edit in patch):
            texts[file] += _ANNOUNCEMENT.format(proof_of(patch))
    installed = installed or package.parent.resolve() / package.name
    overlay = (parent / _digest(str(installed), sorted(texts.items()))).resolve()
    if os.pathsep in str(overlay):
        raise HorusError(f"{parent}: a search path cannot hold `{os.pathsep}`. Choose another folder.")
    if not overlay.is_dir():
        try:
            parent.mkdir(parents=True, exist_ok=True)
            partial = Path(tempfile.mkdtemp(prefix=".partial-", dir=parent))
            try:
                _mirror(package, installed, partial / package.name, texts)
                partial.chmod(0o755)
                partial.rename(overlay)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
        except OSError as error:
            raise HorusError(f"{parent}: the overlay cannot be written ({error.strerror}).") from None
    return overlay


def _mirror(real: Path, installed: Path, mirror: Path, texts: Mapping[str, str]) -> None:
    mirror.mkdir()
    for child in real.iterdir():
        prefix = f"{child.name}/"
        inner = {file.removeprefix(prefix): text for file, text in texts.items() if file.startswith(prefix)}
        if child.name in texts:
            (mirror / child.name).write_bytes(texts[child.name].encode())
        elif inner:
            _mirror(child, installed / child.name, mirror / child.name, inner)
        elif child.name != "__pycache__":  # or the edited files' bytecode would land in the installed copy
            (mirror / child.name).symlink_to(installed / child.name)


def _read(package: Path, file: str) -> str:
    name = PurePosixPath(file)
    if name.is_absolute() or ".." in name.parts or name.suffix != ".py" or not file.isprintable():
        raise HorusError(f"A patch may edit only Python files inside the engine's package, and not `{file}`.")
    try:
        return (package / name).read_bytes().decode()
    except (OSError, UnicodeError):
        beside = [str(name.parent / each.name) for each in (package / name.parent).glob("*.py")]
        hint = did_you_mean(file, beside) or "."
        raise HorusError(f"The patch does not apply: {package.name} has no readable `{file}`{hint}") from None


def _require_python(file: str, text: str) -> None:
    try:
        ast.parse(text.encode())
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise HorusError(f"After the patch, {file} is not valid Python: {error}.") from None


def _lines(text: str) -> list[str]:
    """`splitlines` would also cut at a form feed."""
    *whole, last = text.split("\n")
    return [*(f"{line}\n" for line in whole), *filter(None, [last])]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
