"""The precisions behind the names that checkpoints and flags use."""

import re

_TYPES = {
    "bf16": r"bfloat16|bf16",
    "fp16": r"float16|fp16|half",
    "fp32": r"float32|fp32|^float$",
    "fp8": r"fp8|float8",
    "fp4": r"fp4|float4",
    "int8": r"int8",
    "int4": r"int4",
}
# A method's name, its weights, and what they are multiplied in if that is not the activations' precision.
_METHODS = (
    (r"w4a16|awq|gptq|bitsandbytes|wna16", "int4", None),
    (r"w4a(fp)?8", "int4", "fp8"),
    (r"w8a16|experts_int8", "int8", None),
    (r"fp4", "fp4", "fp4"),
    (r"fp8", "fp8", "fp8"),
    (r"int8|w8a8", "int8", "int8"),
)


def precision_named(name: str | None) -> str | None:
    return next((ours for ours, names in _TYPES.items() if re.search(names, name or "", re.IGNORECASE)), None)


def quantised(method: str) -> tuple[str, str | None] | None:
    """None where the name does not tell, as `compressed-tensors` does not."""
    found = (rest for names, *rest in _METHODS if re.search(names, method, re.IGNORECASE))
    return next(((str(weights), matmul) for weights, matmul in found), None)


def of_width(bits: int | None, kind: str | None) -> str | None:
    """Widths between two that are known count as the narrower."""
    if bits is None or not 4 <= bits <= 8:
        return None
    return f"{'fp' if kind == 'float' else 'int'}{8 if bits == 8 else 4}"
