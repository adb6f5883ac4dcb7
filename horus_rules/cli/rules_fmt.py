"""`horus-rules rules fmt`."""

import codecs
import difflib
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from horus_rules.cli.common import BAD_INPUT, FAILED, reporting_errors
from horus_rules.errors import InputError
from horus_rules.ingest.inputs import STANDARD_INPUT
from horus_rules.render.terminal import inert

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def fmt(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...", help="Files, folders, or - for standard input. Default: the current folder."
        ),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; exit 1 if a file would change.")
    ] = False,
    diff: Annotated[bool, typer.Option("--diff", help="As --check, and print the changes.")] = False,
) -> None:
    """Lay rule files out in the one style."""
    files = dict.fromkeys(file for path in paths or [Path()] for file in _rule_files(path))
    changed, failed = 0, 0
    for file in files:
        try:
            with reporting_errors():
                changed += _format(file, write=not (check or diff), diff=diff)
        except typer.Exit:  # the other files are still formatted
            failed += 1
    if not files:
        print("There are no .horus files there.", file=sys.stderr)
    elif list(files) != [STANDARD_INPUT]:
        verb = "would change" if check or diff else "changed"
        left = f", {failed} left alone with errors" * bool(failed)
        print(f"{changed} {verb}, {len(files) - changed - failed} already formatted{left}.", file=sys.stderr)
    raise typer.Exit(BAD_INPUT if failed else FAILED if changed and (check or diff) else 0)


def _rule_files(path: Path) -> list[Path]:
    """Hidden folders are passed over: a virtual environment holds other people's rules."""
    if path == STANDARD_INPUT or not path.is_dir():
        return [path]
    found = (file for file in sorted(path.rglob("*.horus")) if file.is_file())
    return [file for file in found if not any(part[0] == "." for part in file.relative_to(path).parts)]


def _format(path: Path, write: bool, diff: bool) -> bool:
    from horus_rules.lang.formatting import format_source
    from horus_rules.lang.source import Source

    source = Source("<stdin>", _read_standard_input()) if path == STANDARD_INPUT else Source.read(path)
    formatted = format_source(source)
    changed = formatted != source.text
    if diff:
        old, new = (text.removesuffix("\n").split("\n") for text in (source.text, formatted))
        for line in difflib.unified_diff(old, new, source.name, source.name, lineterm=""):
            print("\t".join(map(inert, line.split("\t"))))
    if write and path == STANDARD_INPUT:
        sys.stdout.buffer.write(formatted.encode())
    elif changed:
        if write:
            _replace(path, formatted)
        print(f"{'formatted' if write else 'would format'} {inert(source.name)}", file=sys.stderr)
    return changed


def _read_standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise InputError(Path("<stdin>"), "is not UTF-8 text", "Save the file as UTF-8.") from None


def _replace(path: Path, text: str) -> None:
    """All at once, and keeping the file's mode, encoding and line endings. A link stays a link."""
    target = path.resolve()
    if not target.is_file() or not os.access(target, os.W_OK):
        raise InputError(path, "cannot be written", "Make it writable, or use --diff.")
    old = target.read_bytes()
    mark = next((mark for mark in _MARKS if old.startswith(mark)), b"")
    encoding = _MARKS.get(mark, "utf-8")
    ending = "\r\n" if "\r\n".encode(encoding) in old else "\n"
    try:
        with tempfile.TemporaryDirectory(prefix=".fmt-", dir=target.parent) as folder:
            (draft := Path(folder, target.name)).write_bytes(
                mark + text.replace("\n", ending).encode(encoding)
            )
            shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(path, f"cannot be written ({error.strerror})", "Use --diff.") from None
