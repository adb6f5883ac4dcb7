"""TOML files that people type, read into pydantic tables. A mistake is told by its key and its line."""

import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from horus_rules import limits
from horus_rules.errors import HorusError, InputError, did_you_mean
from horus_rules.text_files import read_typed
from horus_rules.units import parse_duration, parse_share

Key = Sequence[str | int]  # as in ("candidate", 0, "change")
T = TypeVar("T", bound=BaseModel)

_HEADER = re.compile(r"\s*(\[\[?)([^\[\],#]+)\]\]?\s*(?:#.*)?")
_ASSIGNMENT = re.compile(r"""([\w."' \t-]+)=""")
_DEEP_KEY = re.compile(rf"""(?:^|[{{,])[\[ \t]*+(?:[\w"' \t-]++\.){{{limits.NESTING}}}""", re.MULTILINE)
_SLIPS = {
    r"^[^=]*=[ \t]*[\d.]+[ \t]*[%a-zA-Z]": 'Values with units go in quotes, as in "5%".',
    r"[\u2018\u201c\xa0]": "Use straight quotes and plain spaces, not those of a word processor.",
    r"^\s*```": "Remove the lines of ``` that were copied with it.",
    r"\\": "Text with a backslash, such as a pattern or a Windows path, goes in 'single quotes'.",
}


class Table(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        populate_by_name=True,
        allow_inf_nan=False,
        alias_generator=lambda name: name.replace("_", "-"),
    )


def written(parse: Callable[[str], float]) -> BeforeValidator:
    """For a value that is typed with its unit."""

    def parsed(value: object) -> float:
        try:
            return parse(str(value))
        except HorusError as error:
            raise ValueError(str(error)) from None

    return BeforeValidator(parsed)


def _from_the_file(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "", path.expanduser())


Share = Annotated[float, written(parse_share)]
Duration = Annotated[int, written(parse_duration), Field(gt=0)]
Count = Annotated[int, Field(gt=0, strict=True)]
LocalPath = Annotated[Path, AfterValidator(_from_the_file)]


def read_toml(path: Path) -> dict[str, Any]:
    text = read_typed(path, limits.TOML_BYTES)
    try:
        if _DEEP_KEY.search(text):  # the parser's memory grows with the square of its depth
            raise RecursionError
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(path, f"this is not valid TOML: {error}", _fix(error, text)) from None
    except (RecursionError, ValueError):
        raise InputError(
            path, "it is nested too deeply, or has too long a number", "Mend it there."
        ) from None


def _fix(error: tomllib.TOMLDecodeError, text: str) -> str:
    number = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1 if number else -1]
    return next((fix for slip, fix in _SLIPS.items() if re.search(slip, line)), "Mend it there.")


def validated(model: type[T], table: object, path: Path, see: str, under: Key = ()) -> T:
    """`table` is the file's, or its part `under` a key. `see` says where to read of the keys."""
    try:
        return model.model_validate(table, context=path.parent)
    except ValidationError as error:
        text = read_typed(path)
        causes = (_on_its_line((*under, *each["loc"]), _cause(each, model), text) for each in error.errors())
        raise InputError(path, "; ".join(causes), see) from None


def mistake(path: Path, key: Key, cause: str, see: str) -> InputError:
    """For one that shows only after the file was read."""
    return InputError(path, _on_its_line(key, cause.rstrip("."), read_typed(path)), see)


def _on_its_line(key: Key, cause: str, text: str) -> str:
    line = _line_of(key, text)
    return f"line {line}: {cause}" if line else cause


def _cause(error: Any, model: type[BaseModel]) -> str:
    *tables, last = [part for part in error["loc"] if isinstance(part, str)] or [""]
    message: str = error["msg"].removeprefix("Value error, ").rstrip(".")
    if not last:
        return message
    name, is_table = ".".join([*tables, last]), bool(_keys_under(model, [*tables, last]))
    causes = {
        "extra_forbidden": f"is not a setting{did_you_mean(last, _keys_under(model, tables))}",
        "missing": "must be given",
        "string_too_short": "must not be empty",
        "too_short": "must not be empty",
        "tuple_type": "must be a list" + f" of tables, each headed [[{name}]]" * is_table,
        "model_type": f"must be a table, headed [{name}]",
    }
    wants_a_number = error["type"] in ("int_type", "float_type") or name == "version"
    if wants_a_number and isinstance(error["input"], str) and re.fullmatch(r"[\d.]+", error["input"]):
        return f"`{name}` is a number, so it takes no quotes"
    if name == "version" and error["type"] == "literal_error":
        return "`version` must be 1; a later one needs a later horus-rules"
    return f"`{name}` {causes.get(error['type']) or f'is wrong: {message}'}"


def _keys_under(annotation: Any, tables: list[str]) -> list[str]:
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [key for inner in get_args(annotation) for key in _keys_under(inner, tables)]
    fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
    if not tables:
        return list(fields)
    inner = fields.get(tables[0].replace("_", "-"))
    return _keys_under(inner.annotation, tables[1:]) if inner else []


def _line_of(key: Key, text: str) -> int | None:
    """Of the key itself, or else of the nearest table or value that should hold it."""
    wanted = [_plain(part) for part in key]
    best, depth = None, 0
    for number, found in _keys_in(text):
        shared = min(len(found), len(wanted))
        if found[:shared] == wanted[:shared] and shared > depth:
            best, depth = number, shared
    return best


def _keys_in(text: str) -> Iterator[tuple[int, list[str]]]:
    table: list[str] = []
    repeats: dict[str, int] = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if header := _HEADER.fullmatch(line):
            table = [*map(_plain, header[2].split("."))]
            if header[1] == "[[":
                repeats[header[2]] = repeats.get(header[2], -1) + 1
                table.append(str(repeats[header[2]]))
            yield number, table
        elif assignment := _ASSIGNMENT.match(line):
            yield number, [*table, *map(_plain, assignment[1].split("."))]


def _plain(part: str | int) -> str:
    return str(part).strip("\"' \t").replace("_", "-")
