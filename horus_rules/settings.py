"""Settings, from `horus.toml` or `[tool.horus-rules]` in `pyproject.toml`. See docs/settings.md."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from horus_rules.errors import HorusError, InputError, did_you_mean
from horus_rules.text_files import read_typed
from horus_rules.units import SECOND, parse_bytes, parse_duration, parse_share

FILE_NAME = "horus.toml"
_SEE = "docs/settings.md lists the settings."


def _written(parse: Callable[[str], float]) -> BeforeValidator:
    def parsed(value: object) -> float:
        try:
            return parse(str(value))
        except HorusError as error:
            raise ValueError(str(error)) from None

    return BeforeValidator(parsed)


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            yield prefix + name, text


class _Table(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        populate_by_name=True,
        alias_generator=lambda name: name.replace("_", "-"),
    )


class Suppression(_Table):
    rule: str
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    up_to: Annotated[float, _written(parse_share)] | None = None  # a larger bound is reported after all


class Settings(_Table):
    version: Literal[1] = 1
    packs: tuple[str, ...] = ()
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    thresholds: Annotated[
        dict[str, str], BeforeValidator(lambda t: dict(_dotted(t)) if isinstance(t, dict) else t)
    ] = {}
    suppress: tuple[Suppression, ...] = ()
    hardware: tuple[Path, ...] = ()
    time_limit: Annotated[int, _written(parse_duration), Field(gt=0)] = 60 * SECOND
    memory_limit: Annotated[int, _written(parse_bytes), Field(gt=0)] | None = None
    _file: Path | None = None

    @property
    def file(self) -> Path | None:
        return self._file

    def located(self, path: str | Path) -> Path:
        """Paths count from the settings file."""
        return (self._file.parent if self._file else Path()) / Path(path).expanduser()

    def error(self, key: str, cause: str) -> HorusError:
        if self._file and (line := _line_of(key, read_typed(self._file))):
            return InputError(self._file, f"line {line}: {cause.rstrip('.')}", _SEE)
        return HorusError(cause)

    def overridden(
        self, select: Iterable[str], ignore: Iterable[str], assignments: Iterable[str]
    ) -> "Settings":
        """With the command line's choices: a selection replaces the file's, and the rest add to it."""
        thresholds = dict(self.thresholds)
        for name, equals, value in (assignment.partition("=") for assignment in assignments):
            if not equals:
                raise HorusError(
                    f"`--set {name}` has no value. Write it as in `--set launch_bound.limit=5%`."
                )
            thresholds[name.strip()] = value.strip()
        chosen, left_out = (tuple(re.findall(r"[^,\s]+", ",".join(names))) for names in (select, ignore))
        changes = {
            "select": chosen or self.select,
            "ignore": self.ignore + left_out,
            "thresholds": thresholds,
        }
        return self.model_copy(update=changes)


def find_settings(folder: Path) -> Settings:
    """Those of the nearest folder, going up, that has any."""
    for each in (folder.resolve(), *folder.resolve().parents):
        if (each / FILE_NAME).is_file():
            return read_settings(each / FILE_NAME)
        project = each / "pyproject.toml"
        if project.is_file() and re.search(r"tool\.\"?horus[-_]rules", read_typed(project)):
            return read_settings(project)
    return Settings()


def read_settings(path: Path) -> Settings:
    text = read_typed(path)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        has_bare_unit = re.search(r"=\s*[\d.]+\s*[%a-zA-Z]", text)
        fix = 'Values with units go in quotes, as in "5%".' if has_bare_unit else "Mend it there."
        raise InputError(path, f"this is not valid TOML: {error}", fix) from None
    tools = document["tool"] if isinstance(document.get("tool"), dict) else {}
    whole = {} if path.name == "pyproject.toml" else document
    try:
        settings = Settings.model_validate(tools.get("horus-rules") or tools.get("horus_rules") or whole)
    except ValidationError as error:
        raise InputError(path, "; ".join(_cause(each, text) for each in error.errors()), _SEE) from None
    settings._file = path
    return settings


def _cause(error: Any, text: str) -> str:
    keys = [part for part in error["loc"] if isinstance(part, str)] or ["horus-rules"]
    known = (Suppression if keys[0] == "suppress" else Settings).model_fields
    causes = {
        "extra_forbidden": f"is not a setting{did_you_mean(keys[-1], (n.replace('_', '-') for n in known))}",
        "missing": "must be given",
        "string_too_short": "must not be empty",
        "tuple_type": "must be a list" + " of tables, each headed [[suppress]]" * (keys == ["suppress"]),
        "literal_error": "must be 1; a later one needs a later horus-rules",
    }
    cause = causes.get(error["type"]) or f"is wrong: {error['msg'].removeprefix('Value error, ')}"
    line = _line_of(keys[0] if error["type"] == "missing" else keys[-1], text)
    return f"line {line}: " * bool(line) + f"`{'.'.join(keys)}` {cause.rstrip('.')}"


def _line_of(word: str, text: str) -> int | None:
    found = re.search(rf"^[^#\n]*?(?<![\w-]){re.escape(word)}(?![\w-])", text, re.MULTILINE)
    return text.count("\n", 0, found.start()) + 1 if found else None
