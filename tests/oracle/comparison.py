"""Runs one rule file both ways, and shrinks it if they disagree."""

import math
from dataclasses import dataclass
from random import Random

from horus_rules.diagnose.query import as_collection
from horus_rules.graph.store import Store
from horus_rules.lang.evaluate import Evaluator
from horus_rules.lang.parser import parse_file, subtrees
from horus_rules.lang.program import compile_program
from horus_rules.lang.source import Source

from .expressions import Writer
from .graphs import random_graph
from .naive import Naive, TooSlow
from .world import Node, World

_MOST_SHRINKING = 600


@dataclass
class Outcome:
    verdict: str  # agreed, differed, refused (by the checker) or unsure
    detail: object = None


class Trial:
    """One random graph, and mostly a second run."""

    def __init__(self, seed):
        self._random = random = Random(f"graph {seed}")
        other = random_graph(random) if random.random() < 0.9 else None
        graph = random_graph(random, has_baseline=bool(other))
        self._evaluator = Evaluator(Store(graph, other))
        self._worlds = World(graph), other and World(other)

    def rule_files(self, count):
        """Most whose result would be empty, false or 0 are passed over, as a fault rarely shows in them."""
        while count:
            text = Writer(self._random).rule_file()
            if is_telling(self._expected(text)[0] or []) or self._random.random() < 0.25:
                count -= 1
                yield text

    def _expected(self, text):
        """The rows, and whether rounding leaves them in doubt."""
        naive = Naive(*self._worlds)
        try:
            value = naive.last_let(parse_file(Source("probe.horus", text)).declarations)
        except TooSlow:
            return None, True
        values = value if isinstance(value, list) else [value] * (value is not None)
        return [{"id": x.id} if isinstance(x, Node) else dict(_cells(x)) for x in values], naive.is_unsure

    def compare(self, text):
        program = compile_program([Source("probe.horus", text)])
        if program.problems or "let result" not in text:
            return Outcome("refused", "; ".join(problem.message for problem in program.problems))
        expected, is_unsure = self._expected(text)
        if expected is None:
            return Outcome("unsure")
        try:
            value = program.rules["probe"].scope.names["result"].value
            found = self._evaluator.table(as_collection(value)).to_pylist()
        except Exception as error:
            return Outcome("differed", f"{error!r} from {error.__cause__!r}")
        if len(found) == len(expected) and all(map(_same_row, expected, found)):
            return Outcome("agreed", expected)
        found = [{"id": row["id"]} if "id" in row else row for row in found]
        return Outcome("unsure" if is_unsure else "differed", f"naive {expected}\ncompiled {found}")

    def shrunk(self, text):
        budget = iter(range(_MOST_SHRINKING))
        while True:
            candidates = zip(
                sorted(set(_smaller(text)), key=lambda each: (len(each), each)), budget, strict=False
            )
            smaller = next((each for each, _ in candidates if self.compare(each).verdict == "differed"), None)
            if not smaller:
                return text
            text = smaller


def is_telling(rows):
    return any(any(row.values()) for row in rows)


def _cells(value, name=None):
    if isinstance(value, dict):
        for field, each in value.items():
            yield from _cells(each, f"{name}.{field}" if name else field)
    elif not isinstance(value, list):
        yield name or "value", value.id if isinstance(value, Node) else value


def _same_row(expected, found):
    """A missing record inside another is a missing value in each of its columns."""
    return all(
        _same(value, found[name])
        if name in found
        else value is None and all(found[each] is None for each in found if each.startswith(f"{name}."))
        for name, value in expected.items()
    )


def _same(expected, found):
    if isinstance(expected, bool | str | None) or isinstance(found, bool | str | None):
        return type(expected) is type(found) and expected == found
    # A duration, a size or a count comes out whole.
    return math.isclose(expected, found, abs_tol=0.500001 if isinstance(found, int) else 1e-7)


def _smaller(text):
    """With a clause or a declaration left out, or an expression replaced by one of its parts."""
    for declaration in parse_file(Source("probe.horus", text)).declarations:
        for tree in declaration.iter_subtrees():
            before, after = text[: tree.meta.start_pos], text[tree.meta.end_pos :]
            if tree.data in ("definition", "let", "condition", "iteration"):
                yield before + after
            elif tree.data not in (
                "rule",
                "area",
                "title",
                "when",
                "bound",
                "say",
                "text",
                "parameter",
                "key",
                "argument",
            ):
                parts = [each for part in subtrees(tree) for each in (part, *subtrees(part))]
                written = [f"({text[part.meta.start_pos : part.meta.end_pos]})" for part in parts]
                for part in (*written, "kernels", "1", "1ns", "true"):
                    if len(before + part + after) < len(text):
                        yield before + part + after
