"""The generator is the answer key for other tests, so its own physics are checked here."""

import json
import sqlite3
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest

from fixtures.synthetic import Fault, Scenario, simulate, write_kineto, write_nsight
from fixtures.synthetic.catalog import H100, LLAMA_8B, LLAMA_70B
from fixtures.synthetic.model import Model
from fixtures.synthetic.server import Server
from fixtures.synthetic.simulation import run_server
from fixtures.synthetic.workload import Batch

TRACED = [fault for fault in Fault if not fault.only_in_log]


def engine_for(fault: Fault) -> str:
    return "sglang" if fault == Fault.PREFILL_STALLS_DECODE else "vllm"


def written(seed: int, folder: Path) -> list[bytes]:
    run = simulate(Scenario(seed=seed, fault=Fault.GC_PAUSES, ranks=2, decode_steps=8))
    paths = [write_nsight(run, folder / "trace.sqlite"), *write_kineto(run, folder)]
    return [path.read_bytes() for path in paths]


def test_the_seed_decides_every_byte(tmp_path: Path) -> None:
    assert written(1, tmp_path / "a") == written(1, tmp_path / "b") != written(2, tmp_path / "c")


@pytest.mark.parametrize("ranks", [1, 4])
def test_a_healthy_server_keeps_its_gpus_computing(ranks: int) -> None:
    run = simulate(Scenario(ranks=ranks))
    assert run.cost == 0
    assert run.steps == {"prefill": 1, "decode": 40, "mixed": 1}
    for timeline in run.timelines:
        busy = sum(event.end - event.start for event in [*timeline.kernels, *timeline.copies])
        collectives = sum(kernel.end - kernel.start for kernel in timeline.kernels if kernel.op.collective)
        assert busy > 0.98 * run.serving_ns
        assert collectives < 0.07 * run.serving_ns


@pytest.mark.parametrize("fault", Fault)
def test_a_fault_costs_enough_to_find(fault: Fault) -> None:
    run = simulate(
        Scenario(fault=fault, engine=engine_for(fault), ranks=1 + fault.needs_peers, decode_steps=16)
    )
    assert 0.03 < run.cost < (0.8 if fault.only_in_log else 0.45)


@pytest.mark.parametrize("fault", TRACED)
def test_work_follows_its_launch_and_collectives_end_together(fault: Fault) -> None:
    capture = {"decode_steps": 8, "layers": 2, "setup": True, "idle_server": True}
    run = run_server(
        Server(Scenario(fault=fault, engine=engine_for(fault), ranks=2, **capture).fitted(), 1e6)
    )
    for timeline in run.timelines:
        launches = {call.correlation: call for call in timeline.calls}
        work = sorted([*timeline.kernels, *timeline.copies], key=lambda event: event.start)
        assert all(launches[event.correlation].start < event.start < event.end for event in work)
        assert all(earlier.end <= later.start for earlier, later in pairwise(work))
    first, second = ([k.end for k in timeline.kernels if k.op.collective] for timeline in run.timelines)
    assert first == second != []


def test_the_late_rank_waits_least() -> None:
    run = simulate(Scenario(fault=Fault.LATE_RANK, ranks=4, decode_steps=8))
    waits = [sum(k.end - k.start for k in timeline.kernels if k.op.collective) for timeline in run.timelines]
    assert waits.index(min(waits)) == run.late_rank


def test_both_formats_hold_every_kernel_and_say_they_are_synthetic(tmp_path: Path) -> None:
    run = simulate(Scenario(decode_steps=8))
    kernels = len(run.timelines[0].kernels)
    document = json.loads(write_kineto(run, tmp_path)[0].read_text())
    assert document["synthetic"] is True
    assert sum(event.get("cat") == "kernel" for event in document["traceEvents"]) == kernels
    with closing(sqlite3.connect(write_nsight(run, tmp_path / "trace.sqlite"))) as database:
        assert ("SYNTHETIC", "true") in database.execute("SELECT name, value FROM META_DATA_EXPORT")
        assert database.execute("SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL").fetchone() == (kernels,)


def test_models_have_their_published_sizes() -> None:
    assert LLAMA_8B.parameters == pytest.approx(8.03e9, rel=0.001)
    assert LLAMA_70B.parameters == pytest.approx(70.55e9, rel=0.001)


def test_a_healthy_step_is_near_the_roofline_and_never_above_it() -> None:
    model, weights = Model(Scenario(layers=None)), LLAMA_8B.parameters - LLAMA_8B.hidden * LLAMA_8B.vocabulary
    cache = 32 * 1000 * LLAMA_8B.layers * LLAMA_8B.kv_bytes(1)
    floor = (2 * weights + cache) / H100.bytes_per_ns
    assert 0.75 < floor / model.step_ns(Batch(decodes=32, length=1000)) < 0.9
    floor = 2 * 4096 * (weights - LLAMA_8B.hidden * LLAMA_8B.vocabulary) / (1000 * H100.teraflops)
    assert 0.6 < floor / model.step_ns(Batch(4, 4096)) < 0.75
