"""A server's layout and model, from its config, its flags and what it says that it loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from horus_rules.graph.architecture import Architecture, Layout
from horus_rules.graph.rows import Row
from horus_rules.ingest.records.precisions import precision_named, quantised
from horus_rules.ingest.server.grouping import Server
from horus_rules.units import format_bytes

Settings = Mapping[str, str | None]
_WIDTHS = {
    "tp": ("tensor_parallel_size", "tp_size"),
    "pp": ("pipeline_parallel_size", "pp_size"),
    "dp": ("data_parallel_size", "dp_size"),
    "ep": ("ep_size",),
    "attention_dp": ("attn_dp_size",),
}
_ROUNDING = 1.05  # of a logged size


def layout_of(server: Server, settings: Settings) -> Layout | None:
    stated = {
        width: int(value)
        for width, names in _WIDTHS.items()
        for name in names
        if (value := settings.get(name) or "").isdecimal() and 0 < int(value) < 2**20
    }
    if not stated and server.first("gpus") != 1:
        return None
    tp, pp, dp, ep, groups = (stated.get(width, 1) for width in _WIDTHS)
    if server.first("engine") == "sglang":  # its attention groups divide the tensor-parallel ranks
        groups = max(groups, dp if settings.get("enable_dp_attention") == "true" else 1)
        spread = "true" in (settings.get("enable_ep_moe"), settings.get("enable_deepep_moe"))
        return Layout(tp, pp, max(dp, groups), tp if spread else ep, max(tp // groups, 1), groups)
    # vLLM's data-parallel ranks share a model's experts, and are whole copies of any other.
    spread = settings.get("enable_expert_parallel") == "true"
    shape: Architecture | None = server.first("architecture")
    groups = dp if (shape.experts if shape else spread) else 1
    return Layout(tp, pp, dp, tp * groups if spread else 1, tp, groups)


def model_row(
    server: Server, settings: Settings, layout: Layout | None, memory: Sequence[Row], warnings: list[str]
) -> Row | None:
    loaded, cache = (
        max((use["bytes"] for use in memory if use["owner"] == owner), default=None)
        for owner in ("weights", "kv_cache")
    )
    shape: Architecture | None = server.first("architecture")
    name, tokens = server.first("model_class"), server.first("kv_tokens")
    sizes = {"gpu_weight_bytes": loaded, "gpu_kv_bytes_per_token": cache and tokens and cache / tokens}
    if shape:
        shape = replace(shape, **_precisions(settings, shape))
        # A GPU holds more than the language model's matrices, but never less.
        if layout and loaded and (expected := shape.weight_bytes(layout)) > _ROUNDING * loaded:
            warnings.append(
                f"The model config gives {format_bytes(expected)} of weights a GPU, but {server.name} loaded "
                f"{format_bytes(loaded)}. It may be another model's or precision's, so its shape is not used."
            )
            shape = None
    if shape:
        described = vars(shape)
        sizes["weight_bytes"], sizes["kv_bytes_per_token"] = shape.weight_bytes(), shape.kv_bytes()
        sizes["active_weight_bytes"] = shape.read_bytes(shape.expert_share())
        if layout:
            sizes["gpu_weight_bytes"] = shape.weight_bytes(layout)
            sizes["gpu_kv_bytes_per_token"] = shape.kv_bytes(1, layout)
    elif name or loaded:
        described = _precisions(settings, None)
        sizes["weight_bytes"] = loaded * layout.copy_gpus if loaded and layout else None
    else:
        return None
    whole = {key: round(size) for key, size in sizes.items() if size}
    return {**described, **whole, "name": name, "has_shape": shape is not None}


def _precisions(settings: Settings, shape: Architecture | None) -> dict[str, Any]:
    """What the flags change of the checkpoint's, or with no checkpoint, what they tell."""
    own = vars(shape) if shape else {}
    plain = precision_named(settings.get("dtype")) or own.get("precision")
    found = {
        name: plain if own.get(name) == own.get("precision") else own[name]
        for name in (
            "precision",
            "weight_precision",
            "attention_precision",
            "matmul_precision",
            "kv_precision",
        )
    }
    method = settings.get("quantization")
    if method not in (None, "none") and own.get("weight_precision") == own.get("precision"):
        weights, matmul = quantised(method or "") or (None, None)
        if weights or not shape:
            found |= {"weight_precision": weights, "attention_precision": weights}
            found["matmul_precision"] = matmul or (plain if weights else None)
    cache = precision_named(settings.get("kv_cache_dtype") or settings.get("cache_dtype"))
    return found | {"kv_precision": cache or found["kv_precision"]}
