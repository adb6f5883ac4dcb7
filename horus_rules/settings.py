"""Settings, from `horus.toml` or `[tool.horus-rules]` in `pyproject.toml`. See docs/settings.md."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from horus_rules.errors import HorusError, InputError
from horus_rules.text_files import read_typed
from horus_rules.toml_files import Duration, Share, Table, read_toml, validated, written
from horus_rules.units import SECOND, parse_bytes

FILE_NAME = "horus.toml"
_SEE = "docs/settings.md lists the settings."


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            yield prefix + name, text


class Suppression(Table):
    rule: str
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    up_to: Share | None = None  # a larger bound is reported after all


class Settings(Table):
    version: Literal[1] = 1
    packs: tuple[str, ...] = ()
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    thresholds: Annotated[
        dict[str, str], BeforeValidator(lambda t: dict(_dotted(t)) if isinstance(t, dict) else t)
    ] = Field(default_factory=dict)
    suppress: tuple[Suppression, ...] = ()
    hardware: tuple[Path, ...] = ()
    time_limit: Duration = 60 * SECOND
    memory_limit: Annotated[int, written(parse_bytes), Field(gt=0)] | None = None
    _file: Path | None = None

    @property
    def file(self) -> Path | None:
        return self._file

    def located(self, path: str | Path) -> Path:
        """Paths count from the settings file."""
        return (self._file.parent if self._file else Path()) / Path(path).expanduser()

    @property
    def hardware_files(self) -> list[Path]:
        return [*map(self.located, self.hardware)]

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
    document = read_toml(path)
    tools = document["tool"] if isinstance(document.get("tool"), dict) else {}
    if name := next(filter(tools.get, ("horus-rules", "horus_rules")), None):
        settings = validated(Settings, tools[name], path, _SEE, under=("tool", name))
    else:
        settings = validated(Settings, {} if path.name == "pyproject.toml" else document, path, _SEE)
    settings._file = path
    return settings


def _line_of(word: str, text: str) -> int | None:
    found = re.search(rf"^[^#\n]*?(?<![\w-]){re.escape(word)}(?![\w-])", text, re.MULTILINE)
    return text.count("\n", 0, found.start()) + 1 if found else None
