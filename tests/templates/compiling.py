"""Compiles default configurations for each architecture, and prints what they use, one JSON line a kernel.

`python -m tests.templates.compiling` takes every shape of every template, and `--quick` one of each, with a
second for sm_90.
"""

import json
import sys
from dataclasses import replace
from itertools import product

from .harness import ON_ONE_GPU, load

INSTRUCTIONS = {"wide reads": "ld.global.v4", "reads ahead": "cp.async.cg", "tf32": ".tf32"}
NEAR_THE_LIMIT = {"silu_mul_quant": [(load("silu_mul_quant").Shape(16, 28672, keep=True), 100)]}
compiler = load("_compile")


def describe(template, shape, arch):
    shape = replace(shape, quant="int8") if arch == 80 and hasattr(shape, "quant") else shape
    line = {"template": shape.template, "shape": vars(shape), "arch": arch}
    launch = template, shape, template.default_config(shape), arch
    try:
        for kernel, binary in zip(compiler.compile_for(*launch), compiler.binaries(*launch), strict=True):
            has = [trait for trait, text in INSTRUCTIONS.items() if text in binary.asm["ptx"]]
            yield line | kernel._asdict() | {"has": has}
    except load("_shared").Unsupported as refusal:
        yield line | {"refused": str(refusal)}


def main(quick):
    for template in map(load, ON_ONE_GPU):
        wanted = product(template.BENCHMARK + template.REGULAR + template.AWKWARD, compiler.ARCHITECTURES)
        if quick:
            wanted = [*product(template.BENCHMARK[1:2], compiler.ARCHITECTURES), (template.BENCHMARK[-1], 90)]
        for shape, arch in [*wanted, *NEAR_THE_LIMIT.get(template.Shape.template, ())]:
            for line in describe(template, shape, arch):
                print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main("--quick" in sys.argv)
