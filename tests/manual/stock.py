"""The files that the docs take a reader to have, by the names that they give them."""

import json
import shutil
from pathlib import Path

from fixtures.synthetic import (
    Fault,
    Scenario,
    simulate,
    write_config,
    write_kineto,
    write_log,
    write_nsight,
    write_recording,
)
from tests.conftest import ROOT
from tests.costs.configs import config
from tests.records.test_metric_dumps import dump
from tests.source.test_source_index import SGLANG, VLLM, package
from tests.test_compare import result
from tests.verify.pilots import TABLES

PILOT = """\
version = 1
evidence = {evidence}
[server]
command = "vllm serve MODEL --max-num-seqs 1"
[baseline]
{baseline}
[workload]
{workload}
[quality]
{quality}
"""


def simulated(fault=None, **scenario):
    return simulate(Scenario(fault=fault, decode_steps=8, layers=4, **scenario))


def trace(fault=Fault.LAUNCH_BOUND):
    return lambda path: write_nsight(simulated(fault), path)


def folder(fault=Fault.LAUNCH_BOUND, **scenario):
    def write(path):
        write_kineto(run := simulated(fault, **scenario), path)
        write_config(run, path / "config.json")
        write_log(run, path / "server.log")
        write_recording(run, path)

    return write


def captured(name):
    return lambda path: shutil.copytree(ROOT / "fixtures/captures" / name, path)


def text(content):
    return lambda path: path.write_text(content)


def results(rate):
    """Three repeats, in a folder or under the names of a pattern."""

    def write(path):
        pattern = path if "*" in path.name else path / "*.json"
        pattern.parent.mkdir(exist_ok=True)
        for n in range(3):
            pattern.with_name(pattern.name.replace("*", str(n))).write_text(json.dumps(result(rate + n)))

    return write


def pilot(path):
    evidence = json.dumps(str(ROOT / "fixtures/captures/vllm"))
    path.write_text(PILOT.format(evidence=evidence, **TABLES))


def script(path, line):
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


def engine_source(path):
    moe = "@triton.jit\ndef fused_moe_kernel(x): ...\ndef run():\n    fused_moe_kernel[(1,)](0)\n"
    package(path, {name: code for name, code in VLLM.items() if name != "broken.py"} | {"moe.py": moe})


def with_its_source(path):
    from horus_rules.engines.source import build_index, write_index

    limits = 'class Limits:\n    max_running_requests: A[int, "How many."] = 8\n'
    source = package(Path("site/sglang"), SGLANG | {"srt/arg_groups/fields/limits.py": limits})
    write_index(build_index(source), captured("sglang")(path) / "server-0/source.json.gz")


def fleet(pattern):
    if not pattern.parent.exists():
        pattern.parent.mkdir()
        trace()(pattern.with_name("chat.sqlite"))
        write_log(simulated(Fault.REQUEST_LIMIT), pattern.with_name("batch.log"))


STOCK = {
    "trace.sqlite": trace(),
    "before.sqlite": trace(),
    "after.sqlite": trace(None),
    "server.log": lambda path: write_log(simulated(Fault.REQUEST_LIMIT), path),
    "ranks": folder(Fault.LATE_RANK, ranks=2),
    "capture": folder(Fault.UNFUSED_NORM_QUANT),
    "before": folder(),
    "after": folder(None),
    "deployments/*": fleet,
    "run": captured("vllm"),
    "sglang-run": with_its_source,
    "before.txt": text(dump(200, 1)),
    "after.txt": text(dump(500, 4)),
    "result.json": text(json.dumps(result(1000))),
    "old-results": results(1000),
    "new-results": results(1200),
    "tp1-*.json": results(1000),
    "tp4-*.json": results(3000),
    "topo.txt": text("\tGPU0\tGPU1\tCPU Affinity\nGPU0\t X \tNV4\t0-7\nGPU1\tNV4\t X \t0-7\n"),
    "config.json": lambda path: config(path.parent, "llama-3-8b"),
    "site-packages/vllm": engine_source,
    "pilot.toml": pilot,
    "big.toml": pilot,
    "mine.py": text("from .norm_scale_quant import launch\n"),
    "mine.horus": text('rule mine { area host title "Mine" when true bound None say "It fired." }\n'),
    "serve.sh": lambda path: script(path, 'exec vllm serve MODEL "$@"'),
}


def stock(names):
    for path in map(Path, names):
        if str(path) in STOCK and not path.exists():
            STOCK[str(path)](path)


def stock_nodes(folders):
    """Each gets one rank's trace."""
    write_kineto(simulated(Fault.LAUNCH_BOUND, ranks=len(folders)), Path("scattered"))
    for file, home in zip(sorted(Path("scattered").iterdir()), folders, strict=True):
        (home / "traces").mkdir()
        shutil.move(file, home / "traces")
