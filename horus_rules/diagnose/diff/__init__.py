"""What moved between two runs. It is one observation of each, so never more than a draft."""

from pathlib import Path

from horus_rules.diagnose.diff import servers
from horus_rules.diagnose.diff.conditions import compare_conditions
from horus_rules.diagnose.diff.phases import compare_phases, overall
from horus_rules.diagnose.diff.report import Diff, Side
from horus_rules.diagnose.measures import Input
from horus_rules.diagnose.pipeline import loading
from horus_rules.errors import HorusError
from horus_rules.graph.focus import with_window
from horus_rules.graph.model import Graph
from horus_rules.graph.window import Window
from horus_rules.ingest.inputs import Inputs, list_inputs
from horus_rules.progress import Progress


def diff_paths(a: Path, b: Path, window: Window, progress: Progress) -> Diff:
    inputs = Inputs(list_inputs([a])), Inputs(list_inputs([b]))
    of_a = graph_of(inputs[0], window, lambda stage, done: progress(stage, done / 2))
    of_b = graph_of(inputs[1], window, lambda stage, done: progress(stage, (1 + done) / 2))
    return compare(of_a, of_b, (str(a), str(b)))


def graph_of(inputs: Inputs, window: Window, progress: Progress) -> Graph:
    with loading(inputs, progress) as graph:
        return with_window(graph, window)


def compare(a: Graph, b: Graph, names: tuple[str, str]) -> Diff:
    warnings: list[str] = []
    phases = compare_phases(a, b, warnings)
    benchmarks = list(servers.compare_benchmarks(a["benchmarks"], b["benchmarks"], warnings))
    conditions = compare_conditions(a, b)
    unlike = [
        f"The runs differ in {each.name}: {each.a} in A, {each.b} in B."
        for each in conditions
        if each.state == "differs"
    ]
    diff = Diff(
        a=_side(names[0], a),
        b=_side(names[1], b),
        conditions=conditions,
        overall=overall(phases),
        phases=phases,
        flags=servers.compare_flags(a, b),
        load=list(servers.compare_load(a, b)),
        benchmarks=benchmarks,
        figures=list(servers.compare_figures(a, b)),
        totals=servers.compare_totals(a, b),
        warnings=[*unlike, *warnings],
    )
    if diff.flags is None and not (phases or diff.load or benchmarks or diff.figures or diff.totals):
        raise HorusError(
            f"{names[0]} has {_holdings(a)} and {names[1]} has {_holdings(b)}, so there is nothing to "
            "compare. Give two traces, logs, metrics dumps, sets of results or captures."
        )
    return diff


def _side(name: str, graph: Graph) -> Side:
    inputs = [Input(path=path, kind=kind) for path, kind in graph.notes.inputs]
    return Side(path=name, inputs=inputs, synthetic=graph.notes.synthetic, warnings=graph.notes.warnings)


def _holdings(graph: Graph) -> str:
    kinds = {
        "devices": "GPU activity",
        "steps": "steps",
        "samples": "load samples",
        "benchmarks": "results",
        "figures": "figures",
        "totals": "summaries",
    }
    return next((words for table, words in kinds.items() if len(graph[table])), "no measurements")
