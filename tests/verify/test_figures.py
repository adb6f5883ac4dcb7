import pytest

from horus_rules.engines.controls import CONTROLS
from horus_rules.ingest.records.capture_files import Flags, read_document
from horus_rules.ingest.records.client import Run, Timing
from horus_rules.lab.load import LoadResult
from horus_rules.lab.verify.figures import level_of
from horus_rules.lab.verify.records import Limits
from horus_rules.units import MS, SECOND
from tests.conftest import ROOT


def request(sent, ttft=100, gap=100, chunks=10, tokens=10, **more):
    """Times are in milliseconds."""
    gaps = [ttft * MS] + [gap * MS] * (chunks - 1)
    known = {"id": "", "conversation": 0, "turn": 0, "replica": 0, "model": "", "input_tokens": 100}
    return Timing(sent=sent * MS, end=sent * MS + sum(gaps), gaps=gaps, output_tokens=tokens, **known, **more)


def level(timings, concurrency=2, hits=None, **targets):
    run = Run(start=0, end=max(timing.end for timing in timings), concurrency=concurrency)
    return level_of(LoadResult(run, timings), Limits(**targets), hits, True)


def test_the_steady_figure_leaves_out_the_ramp_and_the_drain():
    first_wave = [request(0, ttft=2100), request(0, ttft=2100)]
    found = level(
        [*first_wave, *(request(at) for at in (3000, 3000, 4000, 4000, 5000, 5000, 6000))], hits=450
    )
    assert (found.whole_run, found.steady) == (pytest.approx(90 / 7), 20)
    assert (found.ttft.p99, found.user_speed, found.cache_hits) == (100 * MS, 10, 0.5)


def test_a_chunk_may_hold_several_tokens():
    assert level([request(at, chunks=5, gap=225) for at in range(0, 4000, 1000)], concurrency=1).steady == 10


def test_two_waves_have_no_steady_stretch():
    assert level([request(0), request(0), request(1000), request(1000)]).steady is None


def test_goodput_counts_requests_that_meet_every_target_from_when_they_were_due():
    timings = [request(0), request(0, ttft=300), request(0, gap=200), request(500, due=100 * MS)]
    found = level(
        [*timings, request(0, error="HTTP 500")],
        concurrency=None,
        ttft_ns=200 * MS,
        user_speed=8,
        percentile=100,
    )
    assert found.goodput == pytest.approx(SECOND / found.duration_ns)
    assert (found.ttft_ns, found.user_speed, found.failed) == (500 * MS, 5, 1)


@pytest.mark.parametrize(
    ("engine", "tokens", "pins"),
    [("vllm", 11_648, {"num_gpu_blocks_override": 364}), ("sglang", 8192, {"max_total_tokens": 8192})],
)
def test_the_cache_of_a_real_server_is_read_back(engine, tokens, pins):
    flags = read_document(ROOT / f"fixtures/captures/{engine}/server-0/flags.json", Flags)
    cache = CONTROLS[engine].cache(flags.effective)
    assert (cache.tokens, cache.pins) == (tokens, pins)


def test_vllms_blocks_are_of_all_its_replicas_and_its_pin_of_one():
    cache = CONTROLS["vllm"].cache({"num_gpu_blocks": "400", "block_size": "16", "data_parallel_size": "4"})
    assert (cache.tokens, cache.pins) == (1600, {"num_gpu_blocks_override": 100})
