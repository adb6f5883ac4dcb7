"""Where each engine lets a template in, and why it does not where it does not."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from horus_rules.errors import HorusError
from horus_rules.graph.vocabulary import ENGINE_NAMES
from horus_rules.lab.kernels.harness.records import Shape, spelled


@dataclass(frozen=True)
class Seam:
    hook: str  # a module in plugin/hooks
    replaces: str
    flags: tuple[str, ...] = ()  # without which the engine does not call that
    fixed: Mapping[str, object] = field(default_factory=dict)  # fields of every shape
    usual: Mapping[str, object] = field(default_factory=dict)  # fields of a shape that does not give them
    takes: Callable[[Shape], bool] = lambda shape: True
    only: str = ""  # what `takes` accepts


def _fusing(name: str) -> tuple[str, ...]:
    return (f"--compilation-config.pass_config.{name}=true",)


def _joined_to_quantising(hook: str, layer: str) -> Seam:
    return Seam(
        hook,
        f"SGLang's {layer} and the quantise kernel that reads its result",
        fixed={"keep": True},
        takes=lambda shape: shape["quant"] == "fp8" and shape["group"] > 0,
        only="FP8 with a scale for each group",
    )


def _decoding(engine: str, page: int) -> Seam:
    return Seam(
        f"{engine}_attention",
        f"decode steps in {ENGINE_NAMES[engine]}'s FlashAttention back end, with no window, cap or sinks",
        usual={"page": page},
        takes=lambda shape: shape["cache"] == "same",
        only="a KV cache that is not FP8",
    )


_SEAMS = {
    ("norm_scale_quant", "vllm"): Seam(
        "vllm_norm", "vLLM's fused norm and quantise operators", _fusing("fuse_norm_quant"), {"keep": False}
    ),
    ("norm_scale_quant", "sglang"): _joined_to_quantising("sglang_norm", "RMSNorm"),
    ("silu_mul_quant", "vllm"): Seam(
        "vllm_activation",
        "vLLM's fused activation and quantise operator",
        _fusing("fuse_act_quant"),
        fixed={"keep": False},
        takes=lambda shape: shape["group"] > 0,
        only="a scale for each group",
    ),
    ("silu_mul_quant", "sglang"): _joined_to_quantising("sglang_activation", "SiluAndMul"),
    ("rope_kv_write", "sglang"): Seam(
        "sglang_rope",
        "SGLang's own fused RoPE and cache write, which Qwen3-MoE calls and Llama does not",
        fixed={"page": 1},  # its slots count tokens, whatever the server's page size
        takes=lambda shape: shape["cache"] == "same" and not shape["qk_norm"],
        only="a KV cache that is not FP8, and no QK norm",
    ),
    ("decode_attention", "vllm"): _decoding("vllm", page=16),
    ("decode_attention", "sglang"): _decoding("sglang", page=1),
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
        "PyTorch's matrix multiply with no bias, and for FP8 DeepGEMM's on Hopper",
        takes=lambda shape: shape["dtype"] != "fp8" or shape["group"] > 0,
        only="weights that are not FP8, or that have a scale for each block",
    ),
}
_WHY_NOT = {
    "rope_kv_write": "the model rotates, the attention back end writes the cache, and only ROCm joins them",
    "topk_topp_sample": "it applies top-p to all the probabilities, and the template to what top-k keeps",
    "moe_gemm": "its MoE layer is swapped only whole. With --tuned, this writes tiles for its own kernel",
    "overlap_gemm_allreduce": "its all-reduce has its own communicators, and is fused with what follows",
    "overlap_moe_dispatch": "dispatch is part of an all-to-all back end that owns the buffers and the layout",
}


def hooked_engines(template: str) -> list[str]:
    return [engine for engine in ENGINE_NAMES if (template, engine) in _SEAMS]


def fitted(template: str, engine: str | None, shape: Shape) -> Shape:
    seam = _SEAMS.get((template, engine or ""))
    return {**seam.usual, **shape, **seam.fixed} if seam else shape


def seam_for(template: str, engine: str, shapes: list[Shape]) -> Seam:
    instead = "`--engine none` writes the package with no hook, for your own code to call."
    if not (seam := _SEAMS.get((template, engine))):
        why = _WHY_NOT.get(template, "no hook has been written")
        raise HorusError(f"{ENGINE_NAMES[engine]} has no sound seam for {template}: {why}. {instead}")
    for shape in shapes:
        if fitted(template, engine, shape) != shape:
            raise HorusError(
                f"{ENGINE_NAMES[engine]} needs {template} with {spelled(seam.fixed)}, "
                f"and it was tuned without. Tune it with --engine {engine}."
            )
        if not seam.takes(shape):
            raise HorusError(
                f"{ENGINE_NAMES[engine]} has no sound seam for {template} at {spelled(shape)}, "
                f"only for {seam.only}. {instead}"
            )
    return seam
