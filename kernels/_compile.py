"""Compiles a template's kernels for a GPU architecture on a machine that has no GPU.

The template's own launcher runs on tensors with no storage, and each launch is compiled instead of run. So
the kernels are specialised on alignment and unit strides just as a real launch would specialise them.
"""

import re
import subprocess
import tempfile
from types import ModuleType
from typing import Any, NamedTuple
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel, make_backend
from triton.runtime.jit import JITFunction, create_function_from_signature

from ._shared import BaseShape, require

ARCHITECTURES = (80, 90, 100)
SHARED_KIB = {80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99}  # the most for one block


class Compiled(NamedTuple):
    kernel: str
    registers: int
    spilled_bytes: int
    shared_bytes: int


def compile_for(template: ModuleType, shape: BaseShape, config: Any, arch: int) -> list[Compiled]:
    kernels = [_resources(binary) for binary in binaries(template, shape, config, arch)]
    for kernel in kernels:
        shape.require(
            kernel.shared_bytes <= SHARED_KIB[arch] * 1024,
            f"{config} takes {kernel.shared_bytes // 1024} KiB of shared memory; "
            f"sm_{arch} has {SHARED_KIB[arch]}",
        )
    return kernels


def binaries(template: ModuleType, shape: BaseShape, config: Any, arch: int) -> list[CompiledKernel]:
    require(not triton.knobs.runtime.interpret, "Nothing compiles under TRITON_INTERPRET=1; unset it")
    shape.require_arch(arch)
    shape.require(arch in SHARED_KIB, f"sm_{arch} is unknown; name one of {', '.join(map(str, SHARED_KIB))}")
    if not any(isinstance(value, JITFunction) for value in vars(template).values()):
        return []
    target = GPUTarget("cuda", arch, 32)
    backend = make_backend(target)
    compiled = []

    def compile_launch(kernel: JITFunction, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
        bind = create_function_from_signature(kernel.signature, kernel.params, backend)
        options, *source = kernel._pack_args(backend, kwargs, *bind(*args, **kwargs))
        compiled.append(triton.compile(ASTSource(kernel, *source), target, vars(options)))

    tensors = template.make_inputs(shape, 0, "meta") | template.make_outputs(shape, "meta")
    with mock.patch.object(JITFunction, "run", compile_launch):
        template.launch(shape, config, **tensors)
    return compiled


def _resources(binary: CompiledKernel) -> Compiled:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(binary.asm["cubin"])
        cubin.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin.name], text=True
        )
    used = {name: int(amount) for name, amount in re.findall(r"\b(REG|STACK|LOCAL):(\d+)", usage)}
    return Compiled(binary.name, used["REG"], used["STACK"] + used["LOCAL"], binary.metadata.shared)
