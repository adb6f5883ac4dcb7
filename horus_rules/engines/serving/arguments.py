"""Turns a command line or a configuration into flags by field name, with text values."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

_OPTION = re.compile(r"--?[A-Za-z]")
_ONE_VALUE = ("host", "port")  # so a word after that is the model, or a wrapper's own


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
    """The command less these flags and their values. A group takes its fields with it."""
    kept, is_dropping, name = [], False, ""
    for word in _with_fields_apart(words, {flag.partition(".")[0] for flag in flags if "." in flag}, aliases):
        if _OPTION.match(word):
            name = name_of(word, aliases)
            drops = any(name == flag or name.startswith(f"{flag}.") for flag in flags)
            is_dropping = drops and "=" not in word
            kept += [word] * (not drops)
        else:
            kept += [word] * (not is_dropping)
            is_dropping = is_dropping and name not in _ONE_VALUE
    return kept


def name_of(option: str, aliases: Mapping[str, str]) -> str:
    return next(iter(parse([option.partition("=")[0]], aliases)), option)


def _with_fields_apart(words: Sequence[str], groups: set[str], aliases: Mapping[str, str]) -> list[str]:
    """Writes these groups' JSON as dotted flags, since vLLM forgets the JSON when given one of those."""
    apart: list[str] = []
    for before, word in pairwise(["", *words]):
        option, _, value = word.partition("=") if _OPTION.match(word) else (before, "", word)
        fields = _decoded(value) if _OPTION.match(option) and name_of(option, aliases) in groups else None
        if not isinstance(fields, dict):
            apart.append(word)
            continue
        if value == word:
            apart.pop()
        apart += [f"{option}.{name}={text}" for name, text in _leaves(fields)]
    return apart


def _leaves(fields: dict[str, object]) -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if isinstance(value, dict) and value:
            yield from ((f"{name}.{inner}", text) for inner, text in _leaves(value))
        else:
            yield name, json.dumps(value)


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
