"""How each built-in rule's time, and each construct's, grows from 100,000 to a million kernels.

python -m benchmarks.rule_scaling [INPUT...] [--only PATTERN]

The input is repeated in memory to each size. By default it is synthetic: an eager server on two ranks, with
its log, its model's config and the recorder's output.
"""

import argparse
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fixtures.synthetic import (
    Fault,
    Scenario,
    simulate,
    write_config,
    write_kineto,
    write_log,
    write_recording,
)
from horus_rules.diagnose.analysis import Analysis
from horus_rules.diagnose.evidence import summarise
from horus_rules.diagnose.pipeline import load_program
from horus_rules.diagnose.query import run_query
from horus_rules.diagnose.remedies import fill_in
from horus_rules.diagnose.report import Finding, Need
from horus_rules.diagnose.verdicts import answer, outcomes
from horus_rules.errors import HorusError
from horus_rules.graph.focus import with_window
from horus_rules.graph.model import Graph
from horus_rules.graph.store import BASELINE_PREFIX
from horus_rules.graph.window import Window
from horus_rules.ingest.inputs import Inputs, list_inputs
from horus_rules.ingest.load import load
from horus_rules.lang.declarations import Rule

from .measure import describe_cpu
from .repeat_graph import repeated

SIZES = (100_000, 1_000_000)
MOST_GROWTH = 15

_GEMMS, _OTHERS = (f'[k for k in kernels if k.family {test} "gemm"]' for test in ("==", "!="))
_BY_NAME = "group(k for k in kernels by k.name)"
QUERIES = {
    "group": f"[(name: g.key, time: covered(g.items)) for g in {_BY_NAME}]",
    "group in each step": "max(g.count for s in steps for g in group(k for k in s.kernels by k.family))",
    "top": "[k.name for k in top(10, k for k in kernels by k.duration)]",
    "top of groups": f"top(5, g.key for g in {_BY_NAME} by sum(k.exposed for k in g.items))",
    "max by": "sum(max(k for k in s.kernels by k.duration).start for s in steps)",
    "sorted": "count(sorted(k for k in kernels by k.duration))",
    "distinct": "[count(distinct(k.name for k in d.kernels)) for d in devices]",
    "in": f"count(k for k in kernels if k.next in {_GEMMS})",
    "in, by device": "[count(g for g in d.gaps if g.launch in d.calls) for d in devices]",
    "union": "count(union(kernels))",
    "intersection": "[covered(intersection(d.gaps, d.calls)) for d in devices]",
    "difference": f"covered(difference({_GEMMS}, {_OTHERS}))",
    "stretches": f"sum(k.duration for s in stretches({_OTHERS}) if s.count > 2 for k in s.items)",
    "stretches in each step": "max(count(stretches(k for k in s.kernels by k.family)) for s in steps)",
    "sequences": 'covered(sequences(k for k in kernels by k.family, "norm quant? gemm"))',
    "transitive": 'count(c for c in calls if any("exec" in s.name for s in transitive(c.parent.parent)))',
    "percentile": "[percentile(k.duration for k in d.kernels, 99%) for d in devices]",
    "baseline": f"[covered(g.items) / baseline(covered(g.items)) for g in {_BY_NAME}]",
}

Work = Callable[[Analysis], str]


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float
    outcome: str


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("inputs", nargs="*", type=Path, help="the files of one run, with kernels")
    parser.add_argument("--only", default="", help="a pattern for the names of the rules and queries to time")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        paths = options.inputs or [_synthetic_capture(Path(folder))]
        unit = load(Inputs(list_inputs(paths)), lambda stage, done: None)
    if not len(unit["kernels"]):
        parser.error("the input has no kernels to repeat")
    graphs = [_grown(unit, size) for size in SIZES]

    print(f"{'The given' if options.inputs else 'Synthetic'} input, repeated. {describe_cpu()}.")
    for graph in graphs:
        print(", ".join(f"{len(table):,} {name}" for name, table in graph.events.items() if len(table)))
    work: dict[str, Work] = {
        name: partial(_whole_rule, rule) for name, rule in load_program([]).rules.items()
    }
    work |= {f"query: {name}": partial(_query, text) for name, text in QUERIES.items()}
    if steep := _report({name: each for name, each in work.items() if re.search(options.only, name)}, graphs):
        raise SystemExit(f"Failed, or grew more than {MOST_GROWTH} times in CPU time: {', '.join(steep)}")


def _report(work: dict[str, Work], graphs: Sequence[Graph]) -> list[str]:
    print("\n| Rule or query | Wall, s | CPU, s | Growth in wall | in CPU | Answer |\n" + "| --- " * 6 + "|")
    steep = []
    for name, each in work.items():
        _timed(each, graphs[0])  # for imports on first use
        small, large = (_timed(each, graph) for graph in graphs)
        is_steep = large.cpu > MOST_GROWTH * small.cpu or large.outcome.startswith("failed")
        steep += [name] * is_steep
        times = f"{small.wall:.3f} to {large.wall:.3f} | {small.cpu:.3f} to {large.cpu:.3f}"
        growth = f"{large.wall / small.wall:.1f} | {large.cpu / small.cpu:.1f}{' STEEP' * is_steep}"
        print(f"| {name} | {times} | {growth} | {large.outcome} |", flush=True)
    return steep


def _synthetic_capture(folder: Path) -> Path:
    run = simulate(Scenario(fault=Fault.LAUNCH_BOUND, ranks=2))
    write_kineto(run, folder)
    write_recording(run, folder)
    write_config(run, folder / "config.json")
    write_log(run, folder / "server.log")
    return folder


def _grown(unit: Graph, kernels: int) -> Graph:
    copies = max(round(kernels / len(unit["kernels"])), 1)
    return with_window(repeated(unit, copies), Window("auto"), has_baseline=True)


def _timed(work: Work, graph: Graph) -> Timing:
    """On a store of its own, so that no result of another rule is at hand. The run is its own baseline."""
    analysis = Analysis(graph, load_program([]), baseline=graph)
    tables = [*graph.tables, "texts", f"{BASELINE_PREFIX}kernels"]
    analysis.evaluator.store.prepare(tables, {})  # a run registers each table once, for all its rules
    wall, cpu = time.perf_counter(), time.process_time()
    try:
        outcome = work(analysis)
    except HorusError as error:
        outcome = f"failed: {error}"
    return Timing(time.perf_counter() - wall, time.process_time() - cpu, outcome)


def _whole_rule(rule: Rule, analysis: Analysis) -> str:
    """Its messages, evidence and remedies too, whether or not it fires."""
    verdict = answer(rule, analysis)
    for subject in [outcome.subject for outcome in outcomes(rule, analysis)][:1]:
        for sentence in (*rule.say, *rule.otherwise):
            subject.holds(sentence.guard)
            subject.text(sentence.message)
        for events in rule.evidence:
            summarise(events, subject)
        for remedy in rule.remedies:
            subject.holds(remedy.when)
            fill_in(replace(remedy, when=None), subject)
    if isinstance(verdict, Need):
        return f"needs {verdict.kind}"
    return "finding" if isinstance(verdict, Finding) else "cleared" if verdict.applies else "does not apply"


def _query(text: str, analysis: Analysis) -> str:
    return f"{len(run_query(analysis.program.check_query(text), analysis).table)} rows"


if __name__ == "__main__":
    main()
