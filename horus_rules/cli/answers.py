"""Sends the answer to a query where it was asked for, in the format asked for."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import IO, TYPE_CHECKING

from horus_rules.errors import HorusError, InputError
from horus_rules.render.terminal import console, inert

if TYPE_CHECKING:
    from rich.console import Console

    from horus_rules.diagnose.query import Result

ROWS_ON_A_SCREEN = 40


class AnswerFormat(StrEnum):
    TEXT = "text"
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    PARQUET = "parquet"


_SUFFIXES = {".txt": AnswerFormat.TABLE} | {
    f".{each}": AnswerFormat(each) for each in ("csv", "json", "parquet")
}


@dataclass(frozen=True)
class Destination:
    format: AnswerFormat = AnswerFormat.TEXT
    file: Path | None = None  # else standard output
    limit: int | None = None  # 0 for every row; None for a screenful on a screen, and else every row
    rows_by: str = "--format json or --limit 0"  # how to see what was left out
    fields_by: str = "--format table"

    def send(self, result: "Result") -> None:
        for warning in result.warnings:
            print(f"warning: {inert(warning)}", file=sys.stderr)
        if self.format in (AnswerFormat.TEXT, AnswerFormat.TABLE):
            with self.console() as terminal:
                self._draw(result, terminal)
            return
        from horus_rules.render import export

        writers = {"csv": export.write_csv, "json": export.write_json, "parquet": export.write_parquet}
        with self._opened() as file:
            writers[self.format](replace(result, table=result.table[: self.limit or None]), file)

    @contextmanager
    def console(self) -> Iterator["Console"]:
        if not self.file:
            yield console()
            return
        from rich.console import Console

        yield Console(file=(text := io.StringIO()), width=100, markup=False, highlight=False, emoji=False)
        with self._opened() as file:
            file.write(text.getvalue().encode())

    def _draw(self, result: "Result", terminal: "Console") -> None:
        from horus_rules.render.answer import left_out, print_table, print_text

        limit, fields = ROWS_ON_A_SCREEN if self.limit is None and not self.file else self.limit or None, []
        if self.format is AnswerFormat.TABLE:
            print_table(result, terminal, limit)
        else:
            fields = print_text(result, terminal, limit)
        for note in left_out(result, limit, fields, self.rows_by, self.fields_by):
            terminal.print(note, style="dim")

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        if self.file:
            try:
                with self.file.open("wb") as file:
                    yield file
            except OSError as error:
                cause = f"cannot be written ({error.strerror})"
                raise InputError(self.file, cause, "Name another file with -o.") from None
        elif sys.stdout.isatty():
            yield (held := io.BytesIO())
            print("\n".join(map(inert, held.getvalue().decode().split("\n"))), end="")
        else:
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.flush()


def chosen_format(asked: AnswerFormat | None, file: Path | None) -> AnswerFormat:
    if asked is AnswerFormat.PARQUET and not file and sys.stdout.isatty():
        raise HorusError("Parquet cannot be shown on a terminal. Add -o FILE, or pipe it to a program.")
    if asked or not file:
        return asked or AnswerFormat.TEXT
    if file.suffix.lower() not in _SUFFIXES:
        raise InputError(
            file, "its suffix names no format", f"Add --format, or end it in {', '.join(_SUFFIXES)}."
        )
    return _SUFFIXES[file.suffix.lower()]


def check_is_no_input(file: Path, inputs: Iterable[Path]) -> None:
    """An input may be a folder, and either may be named through a link."""
    if not file.parent.is_dir():
        raise InputError(file, "its folder does not exist", "Name another file with -o.")
    if not file.exists():
        return
    for given in inputs:
        if any(each.exists() and each.samefile(file) for each in (given, *given.rglob("*"))):
            raise InputError(file, "this is one of the inputs", "Name another file with -o.")
