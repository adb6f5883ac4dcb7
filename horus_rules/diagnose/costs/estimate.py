"""The cost ledger with no trace: from a model, a GPU and a workload."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from horus_rules.diagnose.costs.ledger import Workload, build, layout_input, model_inputs
from horus_rules.diagnose.costs.report import CostLedger, Throughput
from horus_rules.errors import HorusError
from horus_rules.graph.architecture import Architecture, Layout
from horus_rules.graph.hardware import Catalogue, Gpu
from horus_rules.ingest.records.models import read_architecture
from horus_rules.ingest.records.precisions import precision_named
from horus_rules.units import BYTES, SECOND, counted, format_bytes

_GIVEN = "as given"


def estimate(
    model: Path,
    gpu: str,
    *,
    concurrency: int = 1,
    input_tokens: int = 1024,
    output_tokens: int = 256,
    tp: int = 1,
    pp: int = 1,
    dp: int = 1,
    attention_dp: int = 1,
    weights: str | None = None,
    kv_cache: str | None = None,
    hardware: Sequence[Path] = (),
) -> CostLedger:
    """Estimates a deployment's costs. Raises `HorusError` for one that cannot run.

    `model` is a `config.json` or its folder. `concurrency` requests are in flight over `dp` copies of the
    model, each on `tp` x `pp` GPUs; `attention_dp` divides the `tp` GPUs into groups with their own requests.
    `weights` and `kv_cache` are precisions that replace the config's.
    """
    if min(concurrency, input_tokens, output_tokens, tp, pp, dp, attention_dp) < 1:
        raise HorusError("Requests, tokens and parallel sizes must each be at least 1.")
    card, shape = (
        Catalogue(hardware).named(gpu),
        _with_precisions(read_architecture(model), weights, kv_cache),
    )
    layout = _layout(shape, tp, pp, dp, attention_dp)
    context = input_tokens + output_tokens / 2
    most = _most_requests(shape, layout, card, context, concurrency)

    load = Workload()
    load.offer(
        "batch", -(-concurrency // (layout.dp * pp)), "the concurrency, for each scheduler and stage", "high"
    )
    load.offer("context", context, "the input and half the output, with no prefix shared", "high")
    load.offer("prompt", input_tokens, _GIVEN, "high")
    load.offer("prefill_tokens", input_tokens, "one prompt in one step", "medium")
    given = [*model_inputs(shape, layout, model.name), layout_input(layout, _GIVEN, "high")]
    ledger = build(shape, layout, card, load, given, {})

    token, prefill = ledger.term("user_latency", "each_token"), ledger.term("prefill_step", "step")
    per_gpu = concurrency * SECOND / (tp * pp * dp)
    # In one request's life, each of its scheduler's requests is prefilled once.
    prefills = -(-concurrency // layout.dp) * (prefill.estimate_ns or 0)
    request = max(prefills, ledger.term("user_latency", "first_token").estimate_ns or 0)
    request += (output_tokens - 1) * (token.estimate_ns or 0)
    throughput = Throughput(
        decode_ceiling=per_gpu / (token.floor_ns or 1),
        decode_estimate=per_gpu / (token.estimate_ns or 1),
        with_prefill_estimate=per_gpu * output_tokens / (request or 1),
        most_requests=most,
    )
    return ledger.model_copy(update={"throughput": throughput})


def _with_precisions(shape: Architecture, weights: str | None, kv_cache: str | None) -> Architecture:
    for name in (weights, kv_cache):
        if name is not None and not precision_named(name):
            raise HorusError(f"`{name}` is not a precision. Choose from bf16, fp16, fp8, int8, fp4 and int4.")
    if stored := precision_named(weights):
        matmul = shape.precision if stored == "int4" else stored
        shape = replace(shape, weight_precision=stored, attention_precision=stored, matmul_precision=matmul)
    return replace(shape, kv_precision=precision_named(kv_cache) or shape.kv_precision)


def _layout(shape: Architecture, tp: int, pp: int, dp: int, groups: int) -> Layout:
    if tp % groups:
        raise HorusError(f"--attention-dp {groups} does not divide --tp {tp}. Choose a size that does.")
    if shape.attention_heads % (tp // groups):
        heads = shape.attention_heads
        raise HorusError(f"{tp // groups} GPUs cannot split the model's {heads} heads evenly. Change --tp.")
    if pp > shape.layers:
        raise HorusError(f"--pp {pp} is more stages than the model's {shape.layers} layers. Lower it.")
    return Layout(tp, pp, dp * groups, 1, tp // groups, groups)


def _most_requests(shape: Architecture, layout: Layout, gpu: Gpu, context: float, wanted: int) -> int:
    memory, weights = gpu.memory_gib * BYTES["GiB"], shape.weight_bytes(layout)
    if weights >= memory:
        raise HorusError(
            f"The weights take {format_bytes(weights)} a GPU, and the {gpu.name} has {format_bytes(memory)}. "
            "Raise --tp or --pp, or choose smaller --weights."
        )
    most = layout.dp * int((memory - weights) / max(shape.kv_bytes(context, layout), 1))
    if wanted > most:
        raise HorusError(
            f"Beside the weights there is room for the KV cache of at most {counted(most, 'request')} of "
            f"{context:,.0f} tokens, not {wanted:,}. Lower --concurrency, add GPUs, or try --kv-cache fp8."
        )
    return most
