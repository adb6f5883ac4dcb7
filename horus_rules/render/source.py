"""The source index, for people and for programs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import msgspec

from horus_rules.engines.source import Flag, Site, SourceIndex
from horus_rules.engines.source.why import Explanation, Step

T = TypeVar("T")
Values = Mapping[str, tuple[str | None, str | None]]  # a flag's requested and effective values


def flags_as_json(index: SourceIndex) -> list[dict[str, object]]:
    """An option spelled unlike its field has an entry of its own, after the flags."""
    taken = {flag.name for flag in index.flags}
    return [_entry(flag) for flag in index.flags] + [
        _entry(flag) | {"name": alias, "file": site.file, "line": site.line, "alias_of": flag.name}
        for flag in index.flags
        for alias, site in flag.aliases.items()
        if alias not in taken
    ]


def _entry(flag: Flag) -> dict[str, object]:
    keys = ("name", "default", "file", "line", "kind", "options", "help")
    rewrites = [msgspec.structs.asdict(site) for site in flag.rewrites]
    return {key: getattr(flag, key) for key in keys} | {"rewrites": rewrites}


def flag_lines(index: SourceIndex) -> Iterator[str]:
    yield f"{index.engine} {index.engine_version or '(version unknown)'}"
    for flag in index.flags:
        rewritten = f"  rewrites: {len(flag.rewrites)}" if flag.rewrites else ""
        yield f"{flag.name:<48} {_default(flag):<16} {_where(flag)}{rewritten}"


def why_lines(why: Explanation, values: Values, most: int | None) -> Iterator[str]:
    def some(items: Sequence[T], indent: str, limit: int | None = most) -> Iterator[T | str]:
        yield from items[:limit]
        if limit is not None and len(items) > limit:
            yield f"{indent}and {len(items) - limit} more (--all shows them)"

    def steps(items: Sequence[Step], indent: str, verb: str, limit: int | None = most) -> Iterator[str]:
        for step in some(items, indent, limit):
            if isinstance(step, str):
                yield step
            else:
                yield f"{indent}{verb} {step.subject} at {_where(step.site)}"
                yield from _details(step.site, indent + "  ")

    if flag := why.flag:
        yield f"{flag.name}  {' '.join(flag.options)}".rstrip()
        yield f"  {_values(flag, values)}; declared at {_where(flag)}"
        yield from [f"  {flag.help}"] if flag.help else []
    else:
        yield why.name
    yield ""
    yield ("Can be rewritten at" if why.causes else "No rewrite found") if flag else "Can be launched at"
    for cause in some(why.causes, "  "):
        if isinstance(cause, str):
            yield cause
            continue
        yield f"  {_where(cause.step.site)}  {cause.step.site.function}"
        yield from _details(cause.step.site, "    ")
        for source, earlier in cause.inputs:
            yield f"    depends on {source.name} ({_values(source, values)}; {_where(source)})"
            yield from steps(earlier, "      ", "after a rewrite of", most and 1)
    for title, verb, effects in (("flags", "rewrites", why.rewrites), ("kernels", "launches", why.launches)):
        if effects:
            yield from ("", f"Decides these {title}")
            yield from steps(effects, "  ", verb)
    if flag and flag.reads:
        yield from ("", "Read at")
        for site in some(flag.reads, "  "):
            yield site if isinstance(site, str) else f"  {_where(site)}  {site.code}"


def _details(site: Site, indent: str) -> Iterator[str]:
    what = ("to", site.value) if site.value else ("code", site.code)
    for label, text in (what, ("when", site.guard), ("logs", site.log)):
        if text:
            yield f"{indent}{label:<4} {text}"


def _values(flag: Flag, values: Values) -> str:
    known = zip(("requested", "effective"), values.get(flag.name, (None, None)), strict=True)
    return ", ".join([f"default {_default(flag)}", *(f"{kind} {v}" for kind, v in known if v is not None)])


def _default(flag: Flag) -> str:
    return "not stated" if flag.default is None else flag.default or '""'


def _where(place: Flag | Site) -> str:
    return f"{place.file}:{place.line}"
