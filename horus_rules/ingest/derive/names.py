"""Gives meaning to names, by the patterns in `rules/lib`. Each distinct name is matched once."""

import re
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from horus_rules.graph.table import MISSING, Array, Table, concat, follow
from horus_rules.graph.vocabulary import FAMILIES, HOST_PATTERNS, KERNEL_PATTERNS, OPS, CallKind, PauseKind
from horus_rules.ingest.trace import Trace, Work

_VERSION_SUFFIX = re.compile(r"(_v\d+|_ptsz|_ptds)+$")
_MANGLED_PART = re.compile(r"L?(\d{1,4})")
_BRACKET = re.compile(r"[()]")
# Arrow compiles a pattern anew for each use, and one rank's names are mostly the next one's.
_MATCHED: dict[tuple[str, ...], dict[str, int]] = {}
_MOST_REMEMBERED = 10_000  # names of one column


def classify_kernels(trace: Trace) -> None:
    """Sets `family` and `op`, which are missing for all but kernels."""
    activities = trace.activities
    distinct = _Distinct(trace, np.where(activities.work == Work.KERNEL, activities.name, MISSING), demangle)
    activities.name = np.where(activities.work == Work.KERNEL, distinct.renamed, activities.name)
    row = first_match(map(without_parameters, distinct.names), [row["match"] for row in KERNEL_PATTERNS])
    family = np.array([FAMILIES.index(row["family"]) for row in KERNEL_PATTERNS], np.int8)
    op = np.array([OPS.index(row["op"]) if "op" in row else MISSING for row in KERNEL_PATTERNS], np.int8)
    activities.family = distinct.spread(follow(family, row, FAMILIES.index("other")))
    activities.op = distinct.spread(follow(op, row))


def classify_calls(trace: Trace) -> None:
    distinct = _Distinct(trace, trace.calls.name, lambda name: _VERSION_SUFFIX.sub("", name))
    trace.calls.name = distinct.renamed
    trace.calls.kind = distinct.spread(_kinds(distinct.names, "calls", CallKind, CallKind.OTHER))


def classify_spans(trace: Trace) -> Table:
    """Marks the frames that belong to libraries, and returns the pauses among the spans and calls."""
    spans, calls = trace.spans, trace.calls
    distinct = _Distinct(trace, spans.name)
    spans.in_library = distinct.spread(first_match(distinct.names, [HOST_PATTERNS["frames"]["library"]])) == 0
    kind = distinct.spread(_kinds(distinct.names, "pauses", PauseKind, MISSING))

    columns = ("start", "end", "name", "host", "thread")
    paused, loading = spans.only(*columns)[kind != MISSING], calls.only(*columns)[calls.kind == CallKind.LOAD]
    paused.kind, loading.kind = kind[kind != MISSING], np.full(len(loading), PauseKind.COMPILE, np.int8)
    pauses = concat([paused, loading])
    return pauses.sorted_by(pauses.host, pauses.start)


def demangle(name: str) -> str:
    """Recovers the qualified name that a profiler left mangled. Template arguments stay as they are."""
    if not name.startswith("_Z"):
        return name
    nested = name.startswith("_ZN")
    parts: list[str] = []
    position = 3 if nested else 2
    while (nested or not parts) and (length := _MANGLED_PART.match(name, position)):
        position = length.end() + int(length[1])
        parts.append(name[length.end() : position])
    if not parts:
        return name
    arguments = f"<{name[position + 1 :]}>" if name.startswith("I", position) else ""
    return "::".join(part for part in parts if not part.startswith("_GLOBAL__N")) + arguments


def without_parameters(name: str) -> str:
    """Parameter types name all sorts of things that the kernel does not do."""
    name = name.removeprefix("void ")
    if name.endswith(")"):
        depth = 0
        for bracket in reversed(list(_BRACKET.finditer(name))):
            depth += 1 if bracket[0] == ")" else -1
            if depth == 0:
                return name[: bracket.start()]
    return name


class _Distinct:
    """The distinct names in a column, tidied."""

    def __init__(self, trace: Trace, column: Array, tidy: Callable[[str], str] = str) -> None:
        texts = trace.texts.all()
        used = np.zeros(len(texts) + 1, bool)
        used[column] = True
        used[MISSING] = False
        self._texts = trace.texts
        self._position = np.where(used, np.cumsum(used) - 1, MISSING)[column]
        self.names = [tidy(texts[text]) for text in np.flatnonzero(used)]

    def spread(self, by_name: Array) -> Array:
        return follow(by_name, self._position)

    @property
    def renamed(self) -> Array:
        return self.spread(self._texts.add_all(self.names))


def _kinds(names: Sequence[str], section: str, kinds: type[IntEnum], default: int) -> Array:
    patterns = HOST_PATTERNS[section]
    codes = np.array([kinds[word.upper()] for word in patterns], np.int8)
    return follow(codes, first_match(names, list(patterns.values())), default)


def first_match(names: Iterable[str], rows: Sequence[Sequence[str]]) -> Array:
    """For each name, the first row with a pattern that it matches."""
    names, patterns = list(names), tuple(map("|".join, rows))
    if len(names) > _MOST_REMEMBERED:
        return _first_match(names, patterns)
    known = _MATCHED.setdefault(patterns, {})
    if new := [name for name in names if name not in known]:
        known.update(zip(new, _first_match(new, patterns).tolist(), strict=True))
    return np.array([known[name] for name in names], np.int64)


def _first_match(names: list[str], patterns: tuple[str, ...]) -> Array:
    column = pa.array(names, pa.large_string())
    first = np.full(len(column), MISSING)
    for number, pattern in reversed(list(enumerate(patterns))):
        matched = pc.match_substring_regex(column, pattern, ignore_case=True)
        first[matched.to_numpy(zero_copy_only=False)] = number
    return first
