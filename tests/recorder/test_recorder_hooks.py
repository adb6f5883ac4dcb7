"""The hooks run on stand-in schedulers, and a recording must agree with what those did."""

from collections import Counter
from dataclasses import InitVar, dataclass
from enum import Enum, IntEnum
from random import Random

import numpy as np
import pytest

from fixtures.synthetic import sglang_stand_in, vllm_stand_in
from horus_rules.engines.recorder.plugin import sglang_hooks, vllm_hooks
from horus_rules.engines.recorder.plugin.hooks import Hooks
from horus_rules.engines.recorder.plugin.journal import Journal
from horus_rules.engines.recorder.plugin.settings import flatten
from horus_rules.ingest.readers.recording import ALLOCATE, EVICT, FREE, PREEMPT, read_recording

engines = pytest.mark.parametrize("engine", ["vllm", "sglang"])


def recorded(engine, folder, **options):
    """A scheduler, and a function that reads what has been recorded of it."""
    journal = Journal(str(folder), engine)
    if engine == "vllm":
        scheduler = vllm_stand_in.Scheduler(**options)
        vllm_hooks.Recorder(scheduler, journal).attach(Hooks(journal))
    else:
        scheduler = sglang_stand_in.Scheduler(**options)
        sglang_hooks.Recorder(scheduler, sglang_stand_in.get_spec, journal).attach(Hooks(journal))

    def read():
        journal.flush()
        return read_recording(*folder.iterdir())

    return scheduler, read


def batches_of(recording):
    batches = [{} for _ in range(len(recording.steps))]
    for step, request, tokens in zip(*recording.batch.columns.values(), strict=True):
        batches[step][recording.request_ids[request]] = tokens
    return batches


@engines
@pytest.mark.parametrize("speculative", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_crowded_server_is_recorded_exactly(engine, speculative, seed, tmp_path):
    scheduler, read = recorded(engine, tmp_path, blocks=40, budget=48, speculative=speculative)
    random = Random(seed)
    asked = [(random.randrange(33, 70), random.randrange(40, 90), random.choice((0, 32))) for _ in range(30)]
    for number, sizes in enumerate(asked):
        scheduler.submit(f'r"{number}', *sizes)
    ran = [scheduler.step() for _ in range(12)]
    scheduler.abort('r"0')
    scheduler.abort('r"29')
    while scheduler.requests:
        ran.append(scheduler.step())
    scheduler.step()

    recording, counters = read(), scheduler.counters
    steps, requests, kv = recording.steps, recording.requests, recording.kv
    assert recording.warnings == []
    assert batches_of(recording) == list(filter(None, ran))
    assert requests.prompt_tokens.tolist() == [prompt for prompt, _, _ in asked]
    assert requests.output_tokens[1:-1].tolist() == [output for _, output, _ in asked[1:-1]]
    assert requests.cached_tokens[:-1].tolist() == [cached for _, _, cached in asked[:-1]]
    totals = Counter(
        generated=requests.output_tokens.sum(),
        preemptions=requests.preemptions.sum(),
        prefilled=steps.prefill_tokens.sum(),
        drafted=steps.drafted.sum(),
        accepted=steps.accepted.sum(),
        allocated=kv.tokens[kv.action == ALLOCATE].sum(),
        evicted=kv.tokens[kv.action == EVICT].sum(),
    )
    assert totals == counters
    assert min(counters["preemptions"], counters["evicted"]) > 0
    assert (counters["accepted"] > 0) == speculative
    assert steps.waiting[0] == 30 - steps.running[0]
    assert (steps.start < steps.end).all()
    assert (requests.start < requests.end).all()

    change = np.select([kv.action == ALLOCATE, kv.action == FREE], [kv.tokens, -kv.tokens])
    assert not np.bincount(kv.request + 1, change).any()  # each request gives back what it took
    first_preemption = kv.step[kv.action == PREEMPT][0]
    assert steps.kv_used[first_preemption - 1] > 0.9 * 40 * 16
    assert steps.kv_used[0] == kv.tokens[kv.step == 0].sum()


def test_vllm_results_find_their_step_when_the_scheduler_runs_ahead(tmp_path):
    scheduler, read = recorded("vllm", tmp_path, blocks=9)
    scheduler.submit("a", 20, 5)
    first, _ = scheduler.schedule(), scheduler.schedule()
    scheduler.update_from_output(first, None)
    recording = read()
    assert recording.steps.end[0] > recording.steps.start[1]
    assert recording.steps.end[1] == recording.requests.end[0] == recording.requests.output_tokens[0] == -1


@engines
def test_a_name_that_is_used_again_is_another_request(engine, tmp_path):
    scheduler, read = recorded(engine, tmp_path, blocks=9)
    for _ in range(2):
        scheduler.submit("a", 1, 2)
        scheduler.step(), scheduler.step()
    assert read().batch.request.tolist() == [0, 0, 1, 1]


@engines
def test_a_hook_that_fails_warns_once_and_the_server_runs_on(engine, tmp_path, caplog):
    scheduler, read = recorded(engine, tmp_path, blocks=9)
    scheduler.submit("a", 5, 6)
    scheduler.step()
    if engine == "vllm":
        del scheduler.kv_cache_manager.block_pool.num_gpu_blocks
    else:
        del scheduler.pool_stats_observer
    assert [scheduler.step() for _ in range(5)] == [{"a": 1}] * 5
    recording = read()
    (warning,) = recording.warnings
    assert "not understood (AttributeError" in warning
    assert caplog.messages == [f"horus-recorder: {warning}"]
    assert len(recording.steps) == 1


def test_the_engines_own_error_passes_through(tmp_path):
    scheduler, _ = recorded("vllm", tmp_path, blocks=9)
    with pytest.raises(AttributeError, match="sampling"):
        scheduler.update_from_output(object(), None)


def test_settings_are_spelled_as_in_logs_and_hold_no_secret():
    @dataclass
    class Compilation:
        mode: object = IntEnum("Mode", "NONE STOCK", start=0).STOCK
        cudagraph_mode: object = Enum("Graphs", {"FULL": (2, 1)}).FULL
        sizes: tuple = (1, 2)
        api_key: str = "hunter2"
        not_kept: InitVar[object] = None

    secrets = {
        "hf_token": "hunter2",
        "admin_api_key": "hunter2",
        "watermark_key_b": 1234,
        "ssl_keyfile_password": "hunter2",
        "endpoint": "https://me:hunter2@example.invalid",
        "extra_config": {"anything": "hunter2"},
        "json_config": '{"anything":"hunter2"}',
        "sidecar_args": ["--login", "hunter2"],
    }
    plain = {"max_tokens": 5, "eager": False, "kind": None, "dtype": "auto", "compilation": Compilation()}
    assert dict(flatten(secrets | plain)) == {
        "max_tokens": "5",
        "eager": "false",
        "kind": "none",
        "dtype": "auto",
        "compilation.mode": "1",
        "compilation.cudagraph_mode": "FULL",
        "compilation.sizes": "[1, 2]",
    }


@pytest.mark.parametrize(("size", "stated"), [(1, None), (4, "4")])
def test_a_replica_that_is_told_it_is_alone_does_not_say_so(size, stated, tmp_path):
    @dataclass
    class Parallel:
        data_parallel_size: int = size
        data_parallel_rank: int = 0

    journal, scheduler = Journal(str(tmp_path), "vllm"), vllm_stand_in.Scheduler(blocks=8)
    scheduler.vllm_config.parallel_config = Parallel()
    vllm_hooks.Recorder(scheduler, journal)
    journal.flush()
    assert read_recording(*tmp_path.iterdir()).effective.get("data_parallel_size") == stated
