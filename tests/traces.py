"""Small Kineto traces written by hand, and ways to look at them. Times are microseconds."""

import itertools
import json
from pathlib import Path

from horus_rules.diagnose.analysis import Analysis
from horus_rules.diagnose.pipeline import load_program
from horus_rules.diagnose.query import run_query
from horus_rules.graph.focus import with_window
from horus_rules.graph.window import Window
from horus_rules.ingest.inputs import Inputs, list_inputs
from horus_rules.ingest.load import load
from horus_rules.settings import Settings

GEMM, NORM, QUANT = "nvjet_tst_64x8", "rms_norm_kernel", "per_token_group_quant_kernel"
ATTENTION, KV_WRITE, PICK = "kernel_unified_attention_2d", "reshape_and_cache_kernel", "_gumbel_sample_kernel"
ALL_REDUCE = "cross_device_reduce_1stage"
DECODE, PREFILL = "execute_context_0(0)_generation_4(4)", "execute_context_1(100)_generation_0(0)"


class Trace:
    def __init__(self, pid=100, device=0, **header):
        self.events, self.header, self.pid, self.device = [], header, pid, device
        self._ids = itertools.count(1)

    def host(self, category, name, start, length, tid=1, **args):
        event = {"ph": "X", "cat": category, "name": name, "pid": self.pid, "tid": tid}
        self.events.append(event | {"ts": start, "dur": length, "args": args})

    def range(self, name, start, length):
        self.host("user_annotation", name, start, length)

    def call(self, name, start, length=2, tid=1):
        correlation = next(self._ids)
        self.host("cuda_runtime", name, start, length, tid, correlation=correlation)
        return correlation

    def gpu(self, category, name, start, length, correlation, stream=7, **args):
        args |= {"device": self.device, "stream": stream, "correlation": correlation}
        event = {"ph": "X", "cat": category, "name": name, "pid": self.device, "tid": stream}
        self.events.append(event | {"ts": start, "dur": length, "args": args})

    def kernel(self, name, start, length, launched=None, **args):
        """By default it is launched just in time."""
        call = self.call("cudaLaunchKernel", start - 3 if launched is None else launched)
        self.gpu("kernel", name, start, length, call, **args)

    def copy(self, name, start, length, launched=None, size=8, **args):
        call = self.call("cudaMemcpyAsync", start - 3 if launched is None else launched)
        self.gpu("gpu_memcpy", name, start, length, call, bytes=size, **args)

    def step(self, start, name=None, layers=4, launched=None, sampler=(PICK,), each=10):
        """A forward pass of back-to-back kernels. Returns its end."""
        launched = start - 3 if launched is None else launched
        names = [*[NORM, GEMM, KV_WRITE, ATTENTION, GEMM] * layers, *sampler]
        if name:
            self.range(name, launched - 1, (len(names) - len(sampler)) / 10 + 0.95)
        for index, kernel in enumerate(names):
            self.kernel(kernel, start + index * each, each, launched + index / 10)
        return start + len(names) * each

    def write(self, path, **dumps):
        Path(path).write_text(json.dumps({**self.header, "traceEvents": self.events}, **dumps))
        return Path(path)


def graph_of(*paths, window="all", **options):
    return with_window(
        load(Inputs(list_inputs(paths), **options), lambda stage, done: None), Window.parse(window)
    )


def asking(*paths, window="all", **options):
    """A function that evaluates queries on these files."""
    program = load_program([])
    analysis = Analysis(graph_of(*paths, window=window, **options), program)
    return lambda text: run_query(program.check_query(text), analysis).answer().value


def findings(report):
    return {finding.rule: finding for finding in report.findings}


def answer_of(report, rule):
    (kind,) = (k for k in ("findings", "cleared", "needs") if any(a.rule == rule for a in getattr(report, k)))
    return kind


NO_RULES = Settings(ignore=["*"])  # for tests of what is read, which need not wait for the rules
