"""Flattens an engine's settings to dotted names and text, from JSON or from the reprs that it logs."""

import json
import re
from collections.abc import Iterator, Mapping

from horus_rules import limits
from horus_rules.engines.serving import sglang
from horus_rules.ingest.facts import Facts
from horus_rules.masking import mask_setting

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|<[^<>]*>|[()\[\]{},]| (?=\w+=)""")
_ITEM = re.compile(r"""\s*(?:(\w+)=|['"]([^'"]+)['"]: ?)(.*)""", re.DOTALL)
_GROUP = re.compile(r"(?:[A-Za-z_][\w.]*\((.*)\)|\{(.*)\})", re.DOTALL)
_ENUM = re.compile(r"<\w+\.(\w+): (.*)>|(?:torch|[A-Z]\w+(?=\.[A-Z_]+$))\.(\w+)")
_WORDS = {"True": "true", "False": "false", "None": "none", "null": "none"}


def flatten(settings: Mapping[str, object], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in settings.items():
        if name.startswith("_"):
            continue
        if prefix.count(".") > limits.NESTING:
            break
        if isinstance(value, dict) and value:
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value)
            flat[prefix + name] = mask_setting(name, "null" if value == "null" else _WORDS.get(text, text))
    return flat


def parse_settings(text: str, prefix: str = "") -> dict[str, str]:
    """Reads `a=1, b=Config(c='x')`, alone or as a dict or a call. These are not Python: words go unquoted."""
    if group := _GROUP.fullmatch(text := text.strip()):
        text = group[1] or group[2] or ""
    elif opening := re.match(r"\w+\(|\{", text):  # cut short, so its last value may be too
        text = ",".join(list(_items(text[opening.end() :]))[:-1])
    flat: dict[str, str] = {}
    for item in filter(None, map(_ITEM.match, _items(text))):
        name, value = item[1] or item[2], item[3].strip()
        if not name.startswith("_"):
            is_group = prefix.count(".") < limits.NESTING and _GROUP.fullmatch(value)
            nested = parse_settings(value, f"{prefix}{name}.") if is_group else {}
            flat |= nested or {prefix + name: mask_setting(name, _scalar(name, value))}
    return flat


def whole_setting(settings: Mapping[str, str], name: str) -> int | None:
    return int(settings[name]) if settings.get(name, "").isdecimal() else None


def describe_sglang(facts: Facts) -> None:
    """Fills in what follows from SGLang's server arguments."""
    settings = facts.effective
    facts.model = settings.get("model_path", facts.model)
    if whole_setting(settings, "tp_size"):
        facts.gpus = sglang.ranks_of(settings) or None
    facts.role = sglang.role_of(settings)


def _items(text: str) -> Iterator[str]:
    depth = start = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth <= 0 and token[0] in ", ":  # some releases leave a comma out
            yield text[start : token.start()]
            start = token.end()
    yield text[start:]


def _scalar(name: str, text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    if enum := _ENUM.fullmatch(text):
        # As it is typed: a string by its value, the compilation mode by number, and others by name.
        by_value = enum[2] and (enum[2].startswith("'") or name == "mode")
        return _scalar(name, enum[2]) if by_value else enum[1] or enum[3]
    return _WORDS.get(text, text)
