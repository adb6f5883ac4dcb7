"""The cost ledger of a server in the graph, with what was measured of each term."""

import numpy as np

from horus_rules.diagnose.costs import observed
from horus_rules.diagnose.costs.ledger import Workload, build, layout_input, model_inputs
from horus_rules.diagnose.costs.observed import figure, known, median
from horus_rules.diagnose.costs.report import CostLedger, Missing, Reading, Trust
from horus_rules.graph.architecture import Architecture, Layout
from horus_rules.graph.deployment import architecture_of, gpu_of, layout_of
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, count_by
from horus_rules.graph.vocabulary import Phase, families
from horus_rules.units import SECOND

_NO_MODEL = Missing(missing="the model's shape", how="Add the model's config.json to the inputs.")
_NO_GPU = Missing(missing="the GPU's peaks", how="Name the GPU with --gpu, or describe it with --hardware.")
_NO_LAYOUT = Missing(missing="how the model is split", how="Add the server's log, or every rank's trace.")
_FAMILIES = {
    "decode_step": {
        "weight_traffic": ("gemm", "moe"),
        "kv_traffic": ("attention",),
        "collectives": ("comm",),
    },
    "prefill_step": {"prefill_compute": ("gemm", "moe", "attention"), "collectives": ("comm",)},
}


def cost_ledger(graph: Graph) -> tuple[CostLedger | None, list[Missing]]:
    """Of the server with the most traced steps, else the first that has one; or what it would take."""
    traced = count_by(graph["steps"].server, len(graph["servers"]))
    tried = [_of_server(graph, server) for server in np.argsort(-traced, kind="stable").tolist()]
    without_server = [_NO_MODEL, *[_NO_GPU] * (not len(graph["hardware"]))]
    return min(tried, key=lambda each: len(each[1]), default=(None, without_server))


def _of_server(graph: Graph, server: int) -> tuple[CostLedger | None, list[Missing]]:
    model, gpu, flagged = architecture_of(graph, server), gpu_of(graph, server), layout_of(graph, server)
    width = observed.traced_width(graph)
    layout = flagged or (Layout(tp=width, attention_tp=width) if width else None)
    if not (model and gpu and layout):
        lacks = ((model, _NO_MODEL), (gpu, _NO_GPU), (layout, _NO_LAYOUT))
        return None, [missing for found, missing in lacks if not found]

    decode, prefill, mixed = (
        observed.typical_step(graph, server, phase) for phase in (Phase.DECODE, Phase.PREFILL, Phase.MIXED)
    )
    prefill = mixed if prefill is None else prefill
    load = _workload(graph, server, model, layout, decode, prefill)
    readings = _untraced(graph, server, layout)
    for section, step in (("decode_step", decode), ("prefill_step", prefill)):
        # A prefill of unknown size is not the one that is priced.
        if step is not None and (step == decode or graph["steps"].tokens[step] > 0):
            readings[section] = _parts_of(graph, step, section)
    source = "the server's flags" if flagged else "the traced ranks, taken as one tensor-parallel group"
    given = [
        *model_inputs(model, layout, "config.json"),
        layout_input(layout, source, "high" if flagged else "medium" if width == 1 else "low"),
    ]
    ledger = build(model, layout, gpu, load, given, readings)
    return ledger.model_copy(update={"server": graph.text(graph["servers"].name[server])}), []


def _workload(
    graph: Graph, server: int, model: Architecture, layout: Layout, decode: int | None, prefill: int | None
) -> Workload:
    """Each size from the best evidence that there is."""
    load = _traced_workload(graph, decode, prefill)
    load.speculates = observed.speculates(graph, server, decode)
    samples = observed.steady_samples(graph)
    samples = samples[samples.server == server]
    run, name = observed.best_benchmark(graph)
    if decode is None:  # these need not hold at a trace's moment
        if run.get("median_tpot") and run["output_rate"] and len(graph["servers"]) == 1:
            decoding = run["output_rate"] * run["median_tpot"] / SECOND / (layout.dp * layout.pp)
            load.offer("batch", max(round(decoding), 1), f"{name}: its rate times a token's time", "medium")
        load.offer("batch", median(samples.running / layout.pp), "the median sample under load", "medium")
    load.offer("batch", 1, "not known, so the least is assumed", "low")
    of_the_run: Trust = "medium" if decode is None else "low"
    # A cache of several pools, or one that drops tokens, does not tell the context by its use.
    size = known(graph["servers"].kv_tokens[server])
    if size and not (model.sliding_layers or model.linear_layers):
        context = median(samples.kv_usage * size / samples.running)
        load.offer("context", context, "the samples' KV cache in use, for each request", of_the_run)

    if run.get("completed") and run["input_tokens"]:
        prompt, output = (
            count / run["completed"] for count in (run["input_tokens"], run["output_tokens"] or 0)
        )
        load.offer("context", prompt + output / 2, f"{name}: the mean input and half the output", of_the_run)
        hits = figure(graph, server, "prefix_hit_rate")
        source = f"{name}: the mean input" + ", less prefix hits" * bool(hits)
        load.offer("prompt", prompt * (1 - (hits or 0)), source, "low" if hits is None else "medium")
        load.offer("prefill_tokens", load.get("prompt"), "one prompt in one step", "low")
    load.offer("tokens_per_step", figure(graph, server, "acceptance_length"), "the acceptance length", "high")
    return load


def _traced_workload(graph: Graph, decode: int | None, prefill: int | None) -> Workload:
    load, steps = Workload(), graph["steps"]

    def offer_tokens(name: str, step: int, source: str) -> None:
        grids = steps.tokens_inferred[step]
        source += "'s launch grids, padding included" if grids else ""
        load.offer(name, int(steps.tokens[step]), source, "medium" if grids else "high")

    if decode is not None:
        running = int(steps.running[decode])
        load.offer("batch", running, "the median decode step", "high")
        if steps.tokens[decode] > running:
            offer_tokens("decode_tokens", decode, "the median decode step")
        if running > 0:
            load.offer("context", steps.kv_tokens[decode] / running, "that step's requests", "high")
    if prefill is not None and steps.tokens[prefill] > 0:
        offer_tokens("prefill_tokens", prefill, "the median prefill step")
        if (prompts := int(steps.running[prefill])) > 0:
            prompt = steps.tokens[prefill] / prompts
            load.offer("prefill_prompt", prompt, "that step's tokens for each request", "medium")
        load.offer("prefill_prompt", 1, "not known, so the least is assumed", "low")
    return load


def _untraced(graph: Graph, server: int, layout: Layout) -> dict[str, dict[str, Reading]]:
    run, name = observed.best_benchmark(graph)
    samples = observed.steady_samples(graph)
    samples = samples[(samples.server == server) & (samples.generation_rate > 0)]
    sampled, loading = median(samples.running * SECOND / samples.generation_rate), "model_load_time"
    between_chunks = run.get("median_itl") if layout.pp == 1 else None
    offers = [
        ("user_latency", "each_token", sampled, "the samples' requests over their rate", "inferred"),
        ("user_latency", "each_token", run.get("median_tpot"), f"{name}: the median", "measured"),
        (
            "user_latency",
            "first_token",
            run.get("median_ttft"),
            f"{name}: the median, with queueing",
            "measured",
        ),
        ("decode_step", "step", between_chunks, f"{name}: the median time between chunks", "inferred"),
        ("start_up", "model_loading", figure(graph, server, loading), "the server's log", "measured"),
    ]
    readings: dict[str, dict[str, Reading]] = {}
    for section, term, value, source, basis in offers:  # a later one replaces an earlier
        if value:
            reading = Reading.model_validate({"value": value, "source": source, "basis": basis})
            readings.setdefault(section, {})[term] = reading
    return readings


def _parts_of(graph: Graph, step: int, section: str) -> dict[str, Reading]:
    """They add up to the step."""
    steps, kernels, replays = graph["steps"], graph["kernels"], graph["replays"]
    whole, busy = int(steps.duration[step]), int(steps.busy[step])
    times = {"step": (whole, "the median traced step")}
    if steps.device[step] != MISSING:
        times["host_gaps"] = (whole - busy, "its idle time")
        if opaque := int(replays.exposed[replays.step == step].sum()):
            times["opaque_replays"] = (opaque, "its replays with no kernel records")
        else:
            own = kernels.only("family", "exposed")[kernels.step == step]
            for term, names in _FAMILIES[section].items():
                time = int(own.exposed[np.isin(own.family, families(*names))].sum())
                times[term] = (time, f"its {', '.join(names)} kernels")
        rest = whole - sum(time for name, (time, _) in times.items() if name != "step")
        times["other_kernels"] = (max(rest, 0), "the rest of its busy time")
    return {
        name: Reading(value=time, source=source, basis="inferred" if steps.inferred[step] else "measured")
        for name, (time, source) in times.items()
    }
