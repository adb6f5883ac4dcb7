"""A program and a graph together: what evidence the input lacks, and the value of any expression."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa

from horus_rules.diagnose.report import Basis
from horus_rules.graph.model import Graph
from horus_rules.graph.store import Store
from horus_rules.lang import ir
from horus_rules.lang.blocks import WHOLE_RUN
from horus_rules.lang.declarations import ALWAYS_NEEDED, Message
from horus_rules.lang.evaluate import Evaluator, only
from horus_rules.lang.ir import Branch, Collection, Record, Value
from horus_rules.lang.operators import element_type, scalar
from horus_rules.lang.program import Program
from horus_rules.lang.reads import BASELINE, evidence_read, fields_read, tables_read, without_evidence
from horus_rules.lang.types import Type, unit_of
from horus_rules.settings import Settings
from horus_rules.units import format_value

T = TypeVar("T")

_LISTED_IN_A_MESSAGE = 8


class Analysis:
    def __init__(
        self, graph: Graph, program: Program, settings: Settings | None = None, baseline: Graph | None = None
    ) -> None:
        self.graph, self.program, self.settings = graph, program, settings or Settings()
        self.evaluator = Evaluator(Store(graph, baseline, self.settings.memory_limit))
        self.baseline_graph = baseline
        self._baseline = baseline and Analysis(baseline, program, settings)
        self.warnings: list[str] = []
        self._tested: dict[str, list[tuple[Type, dict[int, bool]]]] = {}

    @property
    def shows_serving(self) -> bool:
        holds_any = any(len(self.graph[table]) for table in ("devices", "steps", "servers", "benchmarks"))
        return holds_any and not self.lacking_wholly([ALWAYS_NEEDED])

    def in_time(self, work: Callable[..., T], *arguments: object) -> T:
        return self.evaluator.store.in_time(lambda: work(*arguments), self.settings.time_limit)

    def lacking(self, kinds: Iterable[str], subject: Type, row_id: int) -> set[str]:
        """Those that one device, host or server lacks itself, or that all of another kind do."""
        return {
            kind
            for kind in kinds
            for of, lacks in self._tests(kind)
            if (lacks.get(row_id) if of == subject else lacks and all(lacks.values()))
        }

    def lacking_wholly(self, kinds: Iterable[str]) -> set[str]:
        return {kind for kind in kinds for of, lacks in self._tests(kind) if of == ir.RUN.type and lacks[0]}

    def lacking_anywhere(self, kinds: Iterable[str]) -> set[str]:
        return {kind for kind in kinds for _, lacks in self._tests(kind) if any(lacks.values())}

    def most_basic(self, lacking: set[str]) -> tuple[str, str, str]:
        """The kind to ask for first: its name, what is missing, and how to get it."""
        for name, kind in self.program.evidence.items():
            if name in lacking:
                run = Subject(self, trusting=True)
                return name, run.text(kind.missing), run.text(kind.how)
        assert self._baseline
        name, missing, how = self._baseline.most_basic({kind.partition(".")[2] for kind in lacking})
        return f"{BASELINE}.{name}", f"in the baseline, {missing}", how

    def _tests(self, kind: str) -> list[tuple[Type, dict[int, bool]]]:
        if kind not in self._tested:
            if kind.startswith(f"{BASELINE}."):
                lacks = self._baseline and self._baseline.lacking_anywhere([kind.partition(".")[2]])
                return [(ir.RUN.type, {0: bool(lacks)})]
            self._tested[kind] = [
                (row.type, dict(self.evaluator.rows(lack.subject, [row, lack.test])))
                for lack in self.program.evidence[kind].lacks
                if (row := scalar(lack.subject.element))
            ]
        return self._tested[kind]

    def basis(self, part: ir.Part) -> Basis:
        """What rests on an inferred field is inferred, and what rests on steps is when they are."""
        on_inferred_steps = "steps" in tables_read(part) and self.graph["steps"].inferred.any()
        return (
            "inferred" if on_inferred_steps or any(f.inferred for _, f in fields_read(part)) else "measured"
        )


@dataclass(frozen=True)
class Subject:
    """One device, host or server, or the run, as a rule's messages see it: lacking evidence is missing."""

    analysis: Analysis
    rows: Branch = WHOLE_RUN
    row_id: int = 0
    trusting: bool = False  # take what there is, whatever is lacking

    @property
    def row(self) -> Branch:
        return only(self.rows, self.row_id)

    def lacking(self, kinds: Iterable[str]) -> set[str]:
        return set() if self.trusting else self.analysis.lacking(kinds, self.rows.element.type, self.row_id)

    def values(self, *values: Value) -> list[Any]:
        """A collection comes as a list, and a record as a dictionary."""
        plain = [without_evidence(v, self.lacking) for v in values if not isinstance(v, Collection | Record)]
        found = iter(self.analysis.evaluator.rows(self.row, plain)[0] if plain else ())
        return [self._whole(v) if isinstance(v, Collection | Record) else next(found) for v in values]

    def holds(self, guard: ir.Scalar | None) -> bool:
        return guard is None or bool(self.values(guard)[0])

    def text(self, message: Message) -> str:
        singles = [part for part in message if not isinstance(part, str | Collection)]
        shown = map(format_value, self.values(*singles), map(unit, singles))
        return "".join(
            part
            if isinstance(part, str)
            else self._listed(part)
            if isinstance(part, Collection)
            else next(shown)
            for part in message
        )

    def table(self, values: Collection) -> pa.Table | None:
        if self.lacking(evidence_read(values)):
            return None
        return self.analysis.evaluator.table(
            Collection(tuple(ir.within(self.row, b) for b in values.branches))
        )

    def _whole(self, value: Collection | Record) -> Any:
        if isinstance(value, Record):
            return next(iter(self._whole(Collection((Branch(value),))) or ()), None)
        table = self.table(value)
        return None if table is None else elements(table, value)

    def _listed(self, values: Collection) -> str:
        if (table := self.table(values)) is None:
            return format_value(None, None)
        more = len(table) - _LISTED_IN_A_MESSAGE
        listed = format_value(elements(table[:_LISTED_IN_A_MESSAGE], values), unit(values))
        return f"{listed} and {more:,} more" if more > 0 else listed


def elements(table: pa.Table, values: Collection) -> list[Any]:
    is_plain = table.column_names == ["value"] and not isinstance(values.branches[0].element, Record)
    return list((table["value"] if is_plain else table).to_pylist())


def unit(value: Value) -> str | None:
    return unit_of(element_type(value) if isinstance(value, Collection) else value.type)
