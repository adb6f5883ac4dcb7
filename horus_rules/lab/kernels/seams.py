"""Where each engine lets a template in, and why it does not where it does not."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from horus_rules.errors import HorusError
from horus_rules.lab.kernels.harness.records import Shape, spelled

ENGINES = {"vllm": "vLLM", "sglang": "SGLang"}


@dataclass(frozen=True)
class Seam:
    hook: str  # a module in plugin/hooks
    replaces: str
    flags: tuple[str, ...] = ()  # without which the engine does not call that
    fixed: Mapping[str, object] = field(default_factory=dict)  # fields of every shape
    takes: Callable[[Shape], bool] = lambda shape: True
    only: str = ""  # what `takes` accepts


def _fusing(name: str) -> tuple[str, ...]:
    return (f"--compilation-config.pass_config.{name}=true",)


_SEAMS = {
    ("norm_scale_quant", "vllm"): Seam(
        "vllm_norm", "vLLM's fused norm and quantise operators", _fusing("fuse_norm_quant"), {"keep": False}
    ),
    ("norm_scale_quant", "sglang"): Seam(
        "sglang_norm",
        "SGLang's RMSNorm and the quantise kernel that reads its result",
        fixed={"keep": True},
        takes=lambda shape: shape["quant"] == "fp8" and shape["group"] > 0,
        only="FP8 with a scale for each group",
    ),
    ("silu_mul_quant", "vllm"): Seam(
        "vllm_activation",
        "vLLM's fused activation and quantise operator",
        _fusing("fuse_act_quant"),
        takes=lambda shape: shape["group"] > 0,
        only="a scale for each group",
    ),
    ("topk_topp_sample", "vllm"): Seam(
        "vllm_sampler",
        "vLLM's FlashInfer sampler, which serves batches with top-k or top-p and no seed",
        takes=lambda shape: shape["dtype"] == "fp32",
        only="fp32 logits",
    ),
    ("skinny_gemm", "vllm"): Seam(
        "multiply", "PyTorch's matrix multiply with no bias, and for FP8 vLLM's CUTLASS one"
    ),
    ("skinny_gemm", "sglang"): Seam(
        "multiply",
        "PyTorch's matrix multiply with no bias",
        takes=lambda shape: shape["dtype"] != "fp8",
        only="weights that are not FP8, for which it calls DeepGEMM or its own kernels directly",
    ),
}
_WHY_NOT = {
    "silu_mul_quant": "it quantises inside the next layer, which needs the activation's own result",
    "rope_kv_write": "the model rotates, and the attention back end writes the cache, each in its own call",
    "topk_topp_sample": "it applies top-p to all the probabilities, and the template to what top-k keeps",
    "decode_attention": "attention is swapped as a whole back end, with prefill and its graphs' metadata",
    "moe_gemm": "its MoE layer is swapped only whole. With --tuned, this writes tiles for its own kernel",
    "overlap_gemm_allreduce": "its all-reduce has its own communicators, and is fused with what follows",
    "overlap_moe_dispatch": "dispatch is part of an all-to-all back end that owns the buffers and the layout",
}


def hooked_engines(template: str) -> list[str]:
    return [engine for engine in ENGINES if (template, engine) in _SEAMS]


def fitted(template: str, engine: str | None, shape: Shape) -> Shape:
    seam = _SEAMS.get((template, engine or ""))
    return {**seam.fixed, **shape} if seam else shape


def seam_for(template: str, engine: str, shapes: list[Shape]) -> Seam:
    instead = "`--engine none` writes the package with no hook, for your own code to call."
    if not (seam := _SEAMS.get((template, engine))):
        why = _WHY_NOT.get(template, "no hook has been written")
        raise HorusError(f"{ENGINES[engine]} has no sound seam for {template}: {why}. {instead}")
    for shape in shapes:
        if {**shape, **seam.fixed} != shape:
            raise HorusError(
                f"{ENGINES[engine]} needs {template} with {spelled(seam.fixed)}. Leave that field out of the "
                f"shapes, and tune them with --engine {engine}."
            )
        if not seam.takes(shape):
            raise HorusError(
                f"{ENGINES[engine]} has no sound seam for {template} at {spelled(shape)}, "
                f"only for {seam.only}. {instead}"
            )
    return seam
