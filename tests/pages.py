"""Inputs for the tests of the report's formats."""

import json

import horus_rules
from horus_rules.diagnose.pictures import pictures
from horus_rules.render.html import as_html
from tests.traces import ATTENTION, DECODE, GEMM, NORM, PICK, Trace, graph_of

HOSTILE = (
    "\"'></title></style></svg><script>alert(1)</script><img src=//localhost:9/x onerror=alert(1)> "
    "{{7*7}} {0} [link](http://localhost:9) `a|b` **bold** _it_ ``` \x1b[2J\n# heading \u202e"
)


def hostile_trace(folder):
    """Its GPU, kernels, Python frames and file are all named to break out of a page."""
    trace, end = Trace(deviceProperties=[{"id": 0, "name": HOSTILE}]), 1000
    for _ in range(6):
        trace.range(DECODE, end - 4, 950)
        end = trace.step(end, sampler=())
        trace.host("python_function", f"vllm/v1/worker/a b.py(12): {HOSTILE}", end - 101, 800)
        trace.call("cudaStreamSynchronize", end - 100, 102)
        for name in ("<" + HOSTILE, "W" * 5000):
            trace.kernel(name, end + 300, 100)
            end += 400
    return trace.write(folder / "1. <b>&amp; *x* #1 é.json")


def trace_with_shapes(folder, gpu="NVIDIA H100 80GB HBM3"):
    """A decode step of four requests through three layers, of 10 us a kernel, and the model's config."""
    trace = Trace(deviceProperties=[{"id": 0, "name": gpu}])
    names = [*[NORM, GEMM, ATTENTION, GEMM, NORM, GEMM, "act_and_mul_kernel", GEMM] * 3, NORM, GEMM, PICK]
    trace.range(DECODE, 996, 10 * len(names) - 1)
    for index, name in enumerate(names):
        trace.kernel(name, 1000 + 10 * index, 10)
    trace.write(folder / "trace.json")
    sizes = {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8, "vocab_size": 1000}
    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "num_hidden_layers": 3}
    (folder / "config.json").write_text(json.dumps(config | sizes | {"torch_dtype": "bfloat16"}))
    return folder


def page_of(*paths):
    return as_html(horus_rules.check(*paths), pictures(graph_of(*paths, window="auto")))
