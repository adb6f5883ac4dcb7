"""How fast the deployment is: for a GPU, for a user and to the first token, or what would tell."""

import numpy as np

from horus_rules.diagnose.costs import observed
from horus_rules.diagnose.costs.observed import figure, known, median, setting
from horus_rules.diagnose.costs.report import Cache, Headline, Missing, Reading
from horus_rules.graph.deployment import layout_of
from horus_rules.graph.model import Graph
from horus_rules.graph.rows import rows
from horus_rules.graph.table import MISSING, Table, groups
from horus_rules.graph.vocabulary import Phase
from horus_rules.units import SECOND, counted

_LEAST_SAMPLES = 3
_BENCHMARK = "Add a benchmark's results, or measure with `horus-rules capture`."
_LOG = "Add the server's log or metrics from a minute under load."
_FROM_THE_START = "Add the server's log from its start."


def headline(graph: Graph) -> Headline:
    run, name = observed.best_benchmark(graph)
    samples, servers = observed.steady_samples(graph), graph["servers"]
    traced_rate, traced_speed = _from_steps(graph)
    steady = _steady(samples, run.get("length")) or traced_rate
    whole = _reading(run.get("output_rate"), name) or _whole_run(graph)
    tpot, decoding = run.get("median_tpot"), samples[samples.generation_rate > 0]
    sampled = median(decoding.generation_rate / decoding.running) if len(decoding) >= _LEAST_SAMPLES else None
    speed = (
        _reading(tpot and SECOND / tpot, f"the median in {name}")
        or _reading(sampled, "the median sample under load", True)
        or traced_speed
    )
    first_token = _reading(run.get("median_ttft"), f"the median in {name}") or _reading(
        figure(graph, None, "mean_ttft"), "the mean in the server's counters", True
    )

    # A count that lacks one server's GPUs would flatter the others.
    on_cpu, counted_all = (servers.gpus == 0).any(), graph.notes.gpus and (servers.gpus != MISSING).all()
    gpus = graph.notes.gpus if counted_all or len(servers) == 1 else None
    gpus = 0 if on_cpu else gpus or (observed.traced_width(graph) if len(servers) <= 1 else None)
    cache = _cache(graph)
    lacks = (
        ("steady throughput", steady, _LOG),
        ("whole-run throughput", whole, _BENCHMARK),
        ("a user's speed", speed, _BENCHMARK),
        ("time to first token", first_token, _BENCHMARK),
        ("the number of GPUs", gpus, _FROM_THE_START),
        ("the KV cache's size", cache.tokens, _FROM_THE_START),
    )
    return Headline(
        gpus=gpus,
        steady_tokens_per_s=steady,
        whole_run_tokens_per_s=whole,
        steady_tokens_per_gpu_s=steady.value / gpus if steady and gpus else None,
        whole_run_tokens_per_gpu_s=whole.value / gpus if whole and gpus else None,
        user_tokens_per_s=speed,
        first_token_ns=first_token,
        cache=cache,
        missing=[Missing(missing=what, how=how) for what, found, how in lacks if found is None],
    )


def _reading(value: float | None, source: str, inferred: bool = False) -> Reading | None:
    return (
        Reading(value=value, source=source, basis="inferred" if inferred else "measured") if value else None
    )


def _steady(samples: Table, benchmark_length: int | None) -> Reading | None:
    """Each scheduler's mean over time, added up."""
    timed = samples[np.isfinite(samples.generation_rate) & (samples.duration > 0)]
    if len(timed) < _LEAST_SAMPLES:
        return None
    schedulers = list(groups(timed.server * (timed.replica.max() + 1) + timed.replica))
    rate = sum(np.average(timed.generation_rate[own], weights=timed.duration[own]) for _, own in schedulers)
    wider = bool(benchmark_length and timed.duration.sum() / len(schedulers) > 1.5 * benchmark_length)
    source = f"{counted(len(timed), 'sample')} under load" + ", of more loads than the benchmark" * wider
    return _reading(float(rate), source, wider)


def _whole_run(graph: Graph) -> Reading | None:
    """The tokens of all servers over the longest time that any of them served."""
    samples, servers = graph["samples"], graph["servers"]
    timed = samples[np.isfinite(samples.generation_rate) & (samples.focus_end > samples.focus_start)]
    if len(timed) < _LEAST_SAMPLES:
        return None
    shares = (timed.focus_end - timed.focus_start) / servers.window.max()
    return _reading(float((timed.generation_rate * shares).sum()), "all samples, idle time included", True)


def _from_steps(graph: Graph) -> tuple[Reading | None, Reading | None]:
    """The rate of all requests and of one. A speculative step's yield is not in a trace."""
    steps, step = graph["steps"], observed.typical_step(graph, None, Phase.DECODE)
    if step is None or len(graph["servers"]) > 1 or steps.device[step] == MISSING:
        return None, None
    running, accepted = known(steps.running[step]), max(int(steps.accepted[step]), 0)
    if not running or (observed.speculates(graph, None, step) and steps.accepted[step] == MISSING):
        return None, None
    layout = layout_of(graph, int(steps.server[step]))
    rate = (running + accepted) * SECOND / int(steps.duration[step])
    source = "a decode step under the profiler"
    return (
        _reading(rate * (layout.dp if layout else 1), source, True),
        _reading(rate / running / (layout.pp if layout else 1), source, True),
    )


def _cache(graph: Graph) -> Cache:
    sizes = [server["kv_tokens"] for server in rows(graph, "servers") if server["engine"]]
    precisions = {model["kv_precision"] for model in rows(graph, "models") if len(graph["flags"])}
    block = setting(graph, None, "block_size", "page_size") or ""
    on, off = setting(graph, None, "enable_prefix_caching"), setting(graph, None, "disable_radix_cache")
    return Cache(
        tokens=sum(sizes) if sizes and None not in sizes else None,
        precision=precisions.pop() if len(precisions) == 1 else None,
        block_size=int(block) if block.isdecimal() else None,
        prefix_caching={"true": True, "false": False}.get(on or "", None if off is None else off == "false"),
        prefix_hit_rate=figure(graph, None, "prefix_hit_rate"),
    )
