"""Reads CSV as tools write it and as spreadsheets save it: with titles, several tables, or semicolons."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from horus_rules.errors import InputError
from horus_rules.ingest.records.text import is_json, plain, read_text

IsHeader = Callable[[list[str]], bool]  # given the cells in lower case

EXPORT_AGAIN = "Export it again, and give the file as the tool wrote it."
_MISSING = {"", "n/a", "na", "nan", "null", "none", "-", "no data"}
_DECIMAL_COMMA = re.compile(
    r'(?:^|[;\t|])"?-?(?:[\d.]+,(?:\d{1,2}|\d{4,})|(?:0|\d{4,}),\d+)"?(?=[;\t|]|$)', re.MULTILINE
)
_NUMBER = re.compile(r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_LINES_SEARCHED = 2000  # a profiler's table may follow the output of the program that it ran
_SWAP_MARKS = str.maketrans(",.", ".,")


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]  # by column name in lower case
    decimal_mark: str | None  # None where nothing in the file shows which it is

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str) -> float | None:
        if (text := self.text(column)).lower() in _MISSING:
            return None
        if self.decimal_mark is None and re.fullmatch(r"\d{1,3}[.,]\d{3}", text):
            raise self.error(f"the mark in `{text}` under `{column}` may be for decimals or for thousands")
        digits = text.translate(_SWAP_MARKS) if self.decimal_mark == "," else text
        if _NUMBER.fullmatch(digits) and 0 <= (value := float(digits.replace(",", ""))) < math.inf:
            return value
        raise self.error(f"`{text[:40]}` under `{column}` is not a number of zero or more")

    def error(self, cause: str) -> InputError:
        return InputError(self.path, f"line {self.line}: {cause}", EXPORT_AGAIN)


def has_table(head: str, is_header: IsHeader) -> bool:
    return not is_json(head) and _find(plain(head), is_header) is not None


def read_rows(path: Path, is_header: IsHeader, is_other: IsHeader = lambda _: False) -> Iterator[Row]:
    """The rows under each header that is wanted, up to a header that `is_other`."""
    lines = read_text(path).split("\n")
    if (found := _find("\n".join(lines[:_LINES_SEARCHED]), is_header)) is None:
        raise InputError(path, "the table's header is missing", EXPORT_AGAIN)
    skipped, delimiter = found
    text = "\n".join(lines[skipped:])
    mark = _decimal_mark(text, delimiter)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    try:
        for record in reader:
            cells = [cell.strip(" \t\0") for cell in record]
            names = _names(cells)
            if is_header(names) or is_other(names):
                header = names if is_header(names) else []
            elif header and any(cells[1:]) and not cells[0].startswith(("# ", "==", "Processing [")):
                row = Row(path, skipped + reader.line_num, dict(zip(header, cells, strict=False)), mark)
                if any(cells[len(header) :]):
                    raise row.error(f"it has {len(cells)} cells, and its header {len(header)}")
                yield row
    except csv.Error as error:
        raise InputError(path, f"line {skipped + reader.line_num}: {error}", EXPORT_AGAIN) from None


def _find(text: str, is_header: IsHeader) -> tuple[int, str] | None:
    for index, line in enumerate(text.split("\n", _LINES_SEARCHED)[:_LINES_SEARCHED]):
        for delimiter in ",;\t|":
            if delimiter in line and is_header(_names([cell.strip(' "') for cell in line.split(delimiter)])):
                return index, delimiter
    return None


def _decimal_mark(text: str, delimiter: str) -> str | None:
    if delimiter != "," and _DECIMAL_COMMA.search(text):
        return ","
    return "." if delimiter != ";" or _DECIMAL_COMMA.search(text.translate(_SWAP_MARKS)) else None


def _names(cells: list[str]) -> list[str]:
    return [cell.lower() for cell in cells]
