"""Turns a command line or a configuration into flags by field name, with text values."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

_OPTION = re.compile(r"--?[A-Za-z]")


def parse(words: Sequence[str], aliases: Mapping[str, str]) -> dict[str, str]:
    """Reads flags with no parser of the engine's. A repeated flag keeps its last value, as in argparse."""
    options: list[tuple[str, list[str]]] = []
    for word in words:
        if _OPTION.match(word):
            option, equals, value = word.lstrip("-").partition("=")
            options.append((option.replace("-", "_"), [value] if equals else []))
        elif options:
            options[-1][1].append(word)
    flags: dict[str, str] = {}
    for option, values in options:
        group, dot, field = option.partition(".")
        name = aliases.get(group, group) + dot + field
        if values:
            flags |= flatten(_decoded(" ".join(values)), name)
        else:
            flags[name.removeprefix("no_")] = "false" if name.startswith("no_") else "true"
    return flags


def without(words: Sequence[str], flags: Collection[str], aliases: Mapping[str, str]) -> list[str]:
    """The command less these flags, each with the one value that may follow it."""
    kept, after_flag = [], False
    for word in words:
        is_option = bool(_OPTION.match(word))
        drops = is_option and any(name in flags for name in parse([word.partition("=")[0]], aliases))
        kept += [word] * (not drops and (is_option or not after_flag))
        after_flag = drops and "=" not in word
    return kept


def flatten(value: object, name: str = "") -> dict[str, str]:
    if isinstance(value, dict) and (value or not name):
        prefix = f"{name}." if name else ""
        return {k: v for key, item in value.items() for k, v in flatten(item, f"{prefix}{key}").items()}
    if value is None or isinstance(value, bool):
        return {name: str(value).lower()}
    return {name: value if isinstance(value, str) else json.dumps(value)}


def given(flags: Mapping[str, str], name: str) -> str | None:
    value = flags.get(name, "")
    return None if value in ("", "none") else value


def width(flags: Mapping[str, str], name: str) -> int:
    value = flags.get(name, "")
    return int(value) if value.isdecimal() else 1


def _decoded(text: str) -> object:
    if text.startswith("{"):
        with suppress(ValueError):
            return json.loads(text)
    return text.lower() if text in ("True", "False", "None") else text
