"""Whether two runs are of the same model, hardware and load, so far as their files tell."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from horus_rules.diagnose import server_totals
from horus_rules.diagnose.diff.report import Condition
from horus_rules.graph.model import Graph
from horus_rules.graph.rows import rows
from horus_rules.graph.table import MISSING, Array
from horus_rules.graph.vocabulary import Phase
from horus_rules.units import counted, format_number

_LOAD_TOLERANCE, _CACHE_TOLERANCE = 0.1, 0.02
_METHODS = ("speculative_config.method", "speculative_algorithm")
_DEPTHS = ("speculative_config.num_speculative_tokens", "speculative_num_steps")


@dataclass(frozen=True)
class _Clue:
    shown: str
    value: str | float
    tolerance: float = 0.0
    aspect: str = ""
    is_whole: bool = True  # else it can show that the runs differ, but not that they are the same

    def agrees(self, other: "_Clue") -> bool:
        if isinstance(self.value, str) or isinstance(other.value, str):
            return self.value == other.value
        return abs(self.value - other.value) <= self.tolerance * max(self.value, other.value)


def compare_conditions(a: Graph, b: Graph) -> list[Condition]:
    of_a, of_b = _clues(a), _clues(b)
    return [_condition(name, of_a[name], of_b[name]) for name in of_a]


def _condition(name: str, a: list[_Clue | None], b: list[_Clue | None]) -> Condition:
    """Only clues of one kind are compared, and of those that measure the same thing, only the first."""
    pairs: dict[str, tuple[_Clue, _Clue]] = {}
    for x, y in zip(a, b, strict=True):
        if x and y:
            pairs.setdefault(x.aspect, (x, y))
    for x, y in pairs.values():
        if not x.agrees(y):
            return Condition(name=name, state="differs", a=x.shown, b=y.shown)
    for x, y in pairs.values():
        if x.is_whole:
            return Condition(name=name, state="same", a=x.shown, b=y.shown)
    shown = [next((clue.shown for clue in clues if clue), None) for clues in (a, b)]
    return Condition(name=name, state="unknown", a=shown[0], b=shown[1])


def _clues(graph: Graph) -> dict[str, list[_Clue | None]]:
    """For each condition, what each kind of file says of it."""
    steps, samples, requests, results = (graph[t] for t in ("steps", "samples", "requests", "benchmarks"))
    run, servers = server_totals.run(graph), rows(graph, "servers")
    figures = {figure.name: figure.value for figure in server_totals.figures(graph)}
    cards = Counter(graph.text(name) for name in graph["devices"].name.tolist())
    done = results[results.completed > 0]
    finished = figures.get("finished_requests")

    def load(values: Array | None, words: str, aspect: str = "") -> _Clue | None:
        known = np.empty(0) if values is None else values[values >= 0]
        if not len(known):
            return None
        return _Clue(f"{format_number(known.mean())} {words}", known.mean(), _LOAD_TOLERANCE, aspect)

    def per_request(figure: str) -> Array | None:
        return np.array([figures[figure] / finished]) if finished and figure in figures else None

    layers = steps.layers[steps.layers > 0]
    decoding = steps[steps.in_focus & (steps.phase == Phase.DECODE)]
    sized = decoding[(decoding.kv_tokens > 0) & (decoding.running > 0)]
    models = {server["model"] for server in servers} - {None}
    return {
        # A model is one whether it is named by a path or by its id on a hub.
        "model": [
            _Clue(_joined(models), _joined(m.rstrip("/").rpartition("/")[2].lower() for m in models))
            if models
            else None,
            _in_part(f"{np.median(layers):.0f} layers a rank" if len(layers) else None),
        ],
        "hardware": [
            _named(_joined(f"{count} x {name}" for name, count in cards.items()) if all(cards) else None),
            _in_part(None if run.gpus is None else counted(run.gpus, "GPU")),
        ],
        "batch": [
            load(decoding.running, "requests a decode step"),
            load(samples.running[samples.in_focus & (samples.running > 0)], "requests running"),
            load(decoding.tokens[decoding.tokens_inferred], "rows a decode step, by launch grids"),
            load(np.array([figures.get("mean_running", MISSING)]), "requests running"),
            load(results.concurrency, "requests at a time"),
        ],
        "context": [
            load(sized.kv_tokens / sized.running, "cached tokens a decoding request", "cached"),
            load(requests.prompt_tokens[requests.in_focus], "prompt tokens a request"),
            load(done.input_tokens / done.completed, "prompt tokens a request"),
            load(done.output_tokens / done.completed, "output tokens a request", "output"),
            load(per_request("prompt_tokens"), "prompt tokens a request"),
            load(per_request("generated_tokens"), "output tokens a request", "output"),
        ],
        "speculation": _speculation(graph, figures),
        "cache size": [
            _Clue(f"{run.kv_tokens:,} tokens", run.kv_tokens, _CACHE_TOLERANCE) if run.kv_tokens else None
        ],
        "engine": [_named(run.version and f"{run.engine} {run.version}"), _in_part(run.engine)],
        "profiler": [_named(_profiler(graph))],
    }


def _speculation(graph: Graph, figures: dict[str, int | float]) -> list[_Clue | None]:
    flags = {f["name"]: f["effective"] or f["requested"] for f in rows(graph, "flags")}
    method, depth = (next(filter(None, map(flags.get, names)), None) for names in (_METHODS, _DEPTHS))
    if "none" in (method, flags.get("speculative_config")):
        return [_named("off"), _named("off")]
    drafts = figures.get("drafts") or figures.get("acceptance_length") or (graph["batches"].drafted > 0).any()
    return [
        _named(method and method.lower() + f", {depth} deep" * bool(depth)),
        _in_part("on" if method or drafts else None),
    ]


def _profiler(graph: Graph) -> str | None:
    kinds = {kind for _, kind in graph.notes.inputs} & {"nsys", "kineto"}
    return _joined(kinds) + " with Python stacks" * graph.notes.python_stacks if kinds else None


def _named(text: str | None) -> _Clue | None:
    return _Clue(text, text) if text else None


def _in_part(text: str | None) -> _Clue | None:
    return _Clue(text, text, aspect="part", is_whole=False) if text else None


def _joined(texts: Iterable[str]) -> str:
    return ", ".join(sorted(texts))
