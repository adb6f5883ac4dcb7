"""Compiles default configurations for each architecture, and prints what they use, one JSON line a kernel.

`python -m tests.templates.compiling` takes every shape of every template, and `--quick` two of each.
"""

import json
import sys
from dataclasses import replace

from .harness import ON_ONE_GPU, load


def main(quick):
    compiler, unsupported = load("_compile"), load("_shared").Unsupported
    for name in ON_ONE_GPU:
        template = load(name)
        shapes = template.BENCHMARK + template.REGULAR + template.AWKWARD
        for shape in (template.BENCHMARK[1], template.BENCHMARK[-1]) if quick else shapes:
            for arch in compiler.ARCHITECTURES:
                fitting = replace(shape, quant="int8") if arch == 80 and hasattr(shape, "quant") else shape
                line = {"template": name, "shape": vars(fitting), "arch": arch}
                try:
                    for kernel in compiler.compile_for(
                        template, fitting, template.default_config(fitting), arch
                    ):
                        print(json.dumps(line | kernel._asdict()), flush=True)
                except unsupported as refusal:
                    print(json.dumps(line | {"refused": str(refusal)}), flush=True)


if __name__ == "__main__":
    main("--quick" in sys.argv)
