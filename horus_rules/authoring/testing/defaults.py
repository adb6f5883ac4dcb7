"""What one node's arguments imply of its other fields."""

import math
from collections.abc import Callable
from dataclasses import MISSING, fields
from functools import cache
from typing import Any

from horus_rules.errors import did_you_mean
from horus_rules.graph.architecture import Architecture
from horus_rules.graph.hardware import Catalogue, Gpu
from horus_rules.graph.vocabulary import HOST_PATTERNS, KERNEL_PATTERNS
from horus_rules.ingest.derive.names import first_match, without_parameters
from horus_rules.ingest.server.hardware import hardware_row
from horus_rules.lang.operators import Mistake

Values = dict[str, Any]

CALL_NAMES = {
    "launch": "cudaLaunchKernel",
    "graph_launch": "cudaGraphLaunch",
    "copy": "cudaMemcpyAsync",
    "sync": "cudaStreamSynchronize",
    "alloc": "cudaMalloc",
    "load": "cuModuleLoadData",
    "capture": "cudaStreamBeginCapture",
}
_WAYS = {"to_device": "HtoD", "to_host": "DtoH", "on_device": "DtoD", "peer": "PtoP"}
_PLAIN: dict[str, Values] = {
    "replays": {"name": "Graph replay"},
    "spans": {"name": "span", "kind": "range"},
    "gaps": {"cause": "unknown"},
    "requests": {"finished": True},
    "gpu_samples": {"throttled_by": ""},
    "kv_allocations": {"action": "allocate"},
    "turns": {"tokens": 1},
    "steps": {"warm": True},
}

catalogue = cache(Catalogue)


def with_defaults(table: str, given: Values) -> Values:
    implied = _IMPLIED[table](given) if table in _IMPLIED else {}
    return _PLAIN.get(table, {}) | implied | given


def hardware_values(gpu: Gpu) -> Values:
    return dict(hardware_row(gpu))


def architecture(model: Values) -> Architecture | None:
    """None unless the model's whole shape is known."""
    shape = {field.name: model.get(field.name) for field in fields(Architecture)}
    return None if None in shape.values() else Architecture(**shape)  # type: ignore[arg-type]


def _kernel(given: Values) -> Values:
    if name := given.get("name"):
        family, op = _classified(name)
        found = {"family": family, "op": op if given.get("family", family) == family else None}
    else:
        op = given.get("op")
        family = next((row["family"] for row in KERNEL_PATTERNS if op and row.get("op") == op), "other")
        found = {"family": family, "name": f"{op or given.get('family') or family}_kernel"}
    if all(given.get(size) for size in "mnk"):
        found["flops"] = 2 * math.prod(given[size] for size in "mnk")
    stage = given.get("stage")
    return found | {"in_sampler": stage == "sampler" if stage else (found | given)["family"] == "sampling"}


@cache
def _classified(name: str) -> tuple[str, Any]:
    (row,) = first_match([without_parameters(name)], [row["match"] for row in KERNEL_PATTERNS])
    return ("other", None) if row < 0 else (KERNEL_PATTERNS[row]["family"], KERNEL_PATTERNS[row].get("op"))


@cache
def _host_kind(section: str, name: str) -> str | None:
    (row,) = first_match([name], list(HOST_PATTERNS[section].values()))
    return None if row < 0 else list(HOST_PATTERNS[section])[row]


def _call(given: Values) -> Values:
    if name := given.get("name"):
        return {"kind": _host_kind("calls", name) or "other"}
    return {"kind": "launch", "name": CALL_NAMES.get(given.get("kind", "launch"), "cudaGetDevice")}


def _pause(given: Values) -> Values:
    return {"name": given.get("kind") or "pause", "kind": _host_kind("pauses", given.get("name") or "")}


def _copy(given: Values) -> Values:
    name = given.get("name") or ""
    named = next(
        (way for way, spelled in (_WAYS | {"set": "Memset"}).items() if spelled in name), "to_device"
    )
    direction, memory = given.get("direction", named), "Pageable" if given.get("pageable") else "Pinned"
    ends = {"to_device": f" ({memory} -> Device)", "to_host": f" (Device -> {memory})"}.get(direction, "")
    spelled = "Memset" if direction == "set" else f"Memcpy {_WAYS.get(direction, '')}{ends}".strip()
    return {"name": spelled, "direction": direction, "pageable": "Pageable" in name}


def _flag(given: Values) -> Values:
    try:
        return {"number": float(given.get("effective") or given.get("requested") or "")}
    except ValueError:
        return {}


def _hardware(given: Values) -> Values:
    gpu = catalogue().find(given.get("key") or given.get("name") or "")
    if not gpu and given.get("key") and given.keys() <= {"key", "name"}:
        raise Mistake(f"no GPU has the key `{given['key']}`{did_you_mean(given['key'], catalogue().gpus)}")
    return hardware_values(gpu) if gpu else {}


def _model(given: Values) -> Values:
    layers, hidden, heads = (given.get(name) for name in ("layers", "hidden_size", "attention_heads"))
    if not given.get("has_shape", layers):
        return {}
    found: Values = {f.name: f.default for f in fields(Architecture) if f.default is not MISSING}
    plain, head_size = (
        given.get("precision", "bf16"),
        given.get("head_size", hidden and heads and hidden // heads),
    )
    moe_layers = given.get("moe_layers", layers if given.get("experts") else 0)
    found |= {name: plain for name in found if name.endswith("precision")} | {
        "has_shape": True,
        "kv_heads": heads,
        "head_size": head_size,
        "value_head_size": head_size,
        "moe_layers": moe_layers,
        "dense_layers": layers and layers - (moe_layers or 0),
        "attention_layers": layers and layers - (given.get("linear_layers") or 0),
    }
    if shape := architecture(found | given):
        found["weight_bytes"], found["kv_bytes_per_token"] = (
            round(shape.weight_bytes()),
            round(shape.kv_bytes()),
        )
        found["active_weight_bytes"] = round(shape.read_bytes(shape.expert_share()))
    return found


_IMPLIED: dict[str, Callable[[Values], Values]] = {
    "kernels": _kernel,
    "calls": _call,
    "pauses": _pause,
    "copies": _copy,
    "flags": _flag,
    "hardware": _hardware,
    "models": _model,
}
