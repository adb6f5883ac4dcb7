"""What a specialist or an MCP client may change. The lists are in rules/lib/agent_limits.toml."""

import functools
import json
import re
import shlex
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from horus_rules.engines.flags import spell
from horus_rules.engines.serving import Engine
from horus_rules.engines.source.model import Flag
from horus_rules.errors import HorusError, did_you_mean
from horus_rules.lab.verify.command import setting_named
from horus_rules.resources import LIBRARY

Value = bool | int | float | str | list[int]

_NUMBER = re.compile(r"-?\d{1,18}(\.\d{1,18})?(e-\d+|[kKmMgG])?", re.ASCII)
_WORD = re.compile(r"[A-Za-z][\w-]{0,59}", re.ASCII)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")
_SWITCHES = {"true": True, "false": False}
_LEAVE = "Only the pilot file's `agent.allow` can permit it."


@dataclass(frozen=True)
class Limits:
    declared: Mapping[str, Flag]  # by the engine's source
    allowed: Sequence[str]  # by the user

    def flag_named(self, given: str, to_remove: bool = False) -> Flag:
        """By its whole name only, since an engine's parser would take `--trust` for a longer option."""
        name = _plain(given)
        flag = self.declared.get(name) or next((f for f in self.declared.values() if name in f.aliases), None)
        if flag and self._is_allowed(flag.name):
            return flag
        is_variable = bool(_VARIABLE.fullmatch(name))  # which nothing takes for a longer one
        if not flag and (self._is_allowed(name) if is_variable else name in map(_plain, self.allowed)):
            return Flag(name=name, file="", line=0)
        if not flag:
            hint = did_you_mean(name[:100], filter(is_tunable, self.declared)) or "."
            raise HorusError(f"The engine's source declares no `{given}`{hint}")
        name = flag.name.removesuffix("_config") if to_remove else flag.name  # a group may go as a whole
        if not is_tunable(name):
            reason = _refusal(name) or "is not known to bear on speed alone"
            raise HorusError(f"A model may not change `{flag.name}`, which {reason}. {_LEAVE}")
        return flag

    def words(self, flag: Flag, value: Value) -> list[str]:
        """No words for a switch that is turned off by leaving it out."""
        value = _SWITCHES.get(value.lower(), value) if isinstance(value, str) else value
        if not self._is_allowed(flag.name):
            _require_plain(flag, value)
        is_option = not flag.name.isupper() and "." not in flag.name
        if is_option and value is False and flag.default == "False":
            return []
        option = next((each for each in flag.options if each.startswith("--")), None) if is_option else None
        if isinstance(value, list) and is_option:
            return [spell(flag.name, None, option), *map(str, value)]
        if isinstance(value, str) and is_option:  # joined, so that no value can be read as another setting
            return [f"{spell(flag.name, None, option)}={value}"]
        return shlex.split(spell(flag.name, json.dumps(value) if isinstance(value, list) else value, option))

    def may_set(self, name: str) -> bool:
        return is_tunable(name) or self._is_allowed(name)

    def _is_allowed(self, name: str) -> bool:
        return any(fnmatchcase(name, _plain(each)) for each in self.allowed)


def is_tunable(name: str) -> bool:
    return _has(name, _lists()["tunable"]) and not _refusal(name)


def is_frozen(name: str, frozen: Iterable[str], engine: Engine) -> bool:
    """By the pilot file's `optimize.frozen`, which may name its group."""
    patterns = (setting_named(word, engine) for word in frozen)
    return any(fnmatchcase(each, pattern) for pattern in patterns for each in (name, name.partition(".")[0]))


def refusal_of_value(name: str, value: str) -> str | None:
    """A bare word can still be a model on a hub, a module or a file, so only a choice may have one."""
    if value in _SWITCHES or _NUMBER.fullmatch(value):
        return None
    if not (_has(name, _lists()["choices"]) and _WORD.fullmatch(value)):
        return (
            f"That is no value for `{name}`. A model may give numbers, true or false, and one plain word for "
            "a choice; and never a path, an address, a class or JSON."
        )
    reason = _refusal(value)
    return reason and f"A model may not choose `{value}`, which {reason}."


def require_patchable(engine: str, file: str, allowed: Sequence[str]) -> None:
    def is_among(patterns: Iterable[str]) -> bool:
        return any(fnmatchcase(file, pattern) for pattern in patterns)

    if is_among(_lists()["reporting"][engine]) and not is_among(allowed):
        raise HorusError(f"A model may not patch {file}, whose reports the lab relies on. {_LEAVE}")


def _refusal(name: str) -> str | None:
    return next((reason for reason, parts in _lists()["refused"].items() if _has(name, parts)), None)


def _require_plain(flag: Flag, value: Value) -> None:
    if flag.default in ("True", "False") and not flag.name.isupper() and not isinstance(value, bool):
        raise HorusError(f"`{flag.name}` is true or false.")
    if isinstance(value, bool) and not flag.name.isupper() and _NUMBER.fullmatch(flag.default or ""):
        raise HorusError(f"`{flag.name}` takes a number.")
    is_typed = isinstance(value, bool) or (isinstance(value, list) and value)
    if not is_typed and (refusal := refusal_of_value(flag.name, str(value))):
        raise HorusError(f"{refusal} {_LEAVE}")


def _has(name: str, parts: str) -> bool:
    return _pattern(parts).search(f"_^_{re.sub('[.-]', '_', name.lower())}$") is not None


@functools.cache
def _pattern(parts: str) -> re.Pattern[str]:
    each = (re.escape(part.replace("^", "^_")).replace(r"\*", "[a-z0-9]*") for part in parts.split())
    return re.compile(f"_(?:{'|'.join(each)})(?![a-z0-9])")


def _plain(name: str) -> str:
    return name.strip().lstrip("-").replace("-", "_")


@functools.cache
def _lists() -> dict[str, Any]:
    return tomllib.loads((LIBRARY / "agent_limits.toml").read_text(encoding="utf-8"))
