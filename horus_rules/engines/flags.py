"""Spells a remedy's change as it is typed on the command line of the release at hand."""

import functools
import re
import shlex
import tomllib
from collections.abc import Collection
from dataclasses import dataclass

from horus_rules.resources import LIBRARY


@dataclass(frozen=True)
class Name:
    name: str
    since: str = "0"
    on: str | bool = True


def history(engine: str, flag: str) -> list[Name]:
    """Oldest first."""
    return next((row for row in _rows(engine) if any(each.name == flag for each in row)), [Name(flag)])


def names_of(engine: str, flag: str) -> list[str]:
    return [each.name for each in history(engine, flag)]


def translate(
    engine: str, flag: str, value: object, version: str | None, declared: Collection[str] | None
) -> tuple[str, object] | None:
    """The flag and value that this release takes, or None if it has no such flag.

    What its source declares decides, else its version. With neither they stay as they were written.
    """
    row = history(engine, flag)
    written = next(each for each in row if each.name == flag)
    if declared is not None:
        # Many variables are read outside the engine's own list of them.
        usable = [each for each in row if is_declared(each.name, declared)] or [written] * flag.isupper()
    else:
        usable = [each for each in row if _numbers(each.since) <= _numbers(version)] if version else [written]
    if not usable:
        return None
    return usable[-1].name, usable[-1].on if value == written.on and written.on != usable[-1].on else value


def is_declared(flag: str, declared: Collection[str]) -> bool:
    """A group whose fields the index does not list may have any."""
    group = flag.rpartition(".")[0]
    return flag in declared or (
        group in declared and not any(name.startswith(f"{group}.") for name in declared)
    )


def spell(flag: str, value: object, option: str | None = None) -> str:
    """A name in capitals is an environment variable, and a dotted one is a field of a config group."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    text = str(value).lower() if isinstance(value, bool) else shlex.quote(str(value))
    if flag.isupper():
        return flag if value is None else f"{flag}={int(value) if isinstance(value, bool) else text}"
    group, dot, field = flag.partition(".")
    option = option or f"--{group.replace('_', '-')}{dot}{field}"
    if value is None or (value is True and not dot):
        return option
    if value is False and not dot:
        return f"--no-{option[2:]}"
    return f"{option}={text}" if dot else f"{option} {text}"


@functools.cache
def _rows(engine: str) -> list[list[Name]]:
    table = tomllib.loads((LIBRARY / "flag_spellings.toml").read_text(encoding="utf-8"))
    return [[Name(**each) for each in row] for row in table[engine]]


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", re.split(r"[^v\d.]", version)[0])]
