import gzip

import pytest

from horus_rules.errors import InputError
from horus_rules.ingest.facts import Benchmark
from horus_rules.ingest.records.client import FORMAT, Run, Timing, summarise
from horus_rules.lab.load import LoadResult, write_timings
from horus_rules.units import MS, SECOND


def timing(gaps_ms, output_tokens, **fields):
    fields = {"id": "a", "conversation": 0, "turn": 0, "replica": 0, "model": "m", "sent": 0} | fields
    return Timing(gaps=[gap * MS for gap in gaps_ms], input_tokens=10, output_tokens=output_tokens, **fields)


def run(**fields):
    return Run(start=0, end=2 * SECOND, **fields)


@pytest.fixture
def saved(tmp_path):
    timings = [
        timing([100, 10, 30], 5),  # TPOT 10 ms: two tokens a chunk
        timing([200, 20], 2),  # TPOT 20 ms
        timing([400], 1),  # no TPOT
        timing([9000, 9000], 2, error="cut stream"),
    ]
    write_timings(LoadResult(run(planned=4, concurrency=2), timings), path := tmp_path / "client.jsonl")
    return path


def test_the_figures_follow_the_definitions(saved):
    assert FORMAT.recognises(saved.read_text())
    saved.write_bytes(gzip.compress(saved.read_text().replace("\n", "\r\n").encode("utf-8-sig")))
    (facts,) = FORMAT.read(saved)
    assert facts.benchmarks == [
        Benchmark(
            tool="horus-rules",
            duration=2 * SECOND,
            completed=3,
            failed=1,
            concurrency=2,
            input_tokens=30,
            output_tokens=8,
            output_rate=4.0,
            median_ttft=200 * MS,
            p99_ttft=396 * MS,
            median_tpot=15 * MS,
            p99_tpot=19_900_000,
            median_itl=20 * MS,
            p99_itl=29_800_000,
            prompts=4,
            model="m",
        )
    ]
    assert len(facts.warnings) == 1


def test_other_json_is_not_ours():
    assert not FORMAT.recognises('{"format": "horus-recorder", "version": 1}\n')


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text.replace('"version":1', '"version":2').replace("start", "began"), "version 2"),
        (lambda text: text[:-20], "line 5 is damaged"),
        (lambda text: text.replace("[400000000]", "[]"), "line 4 is damaged"),
        (lambda text: "".join(text.splitlines(keepends=True)[:3]), "holds 2 requests"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(saved, damage, cause):
    saved.write_text(damage(saved.read_text()))
    with pytest.raises(InputError, match=cause):
        FORMAT.read(saved)


def test_uncounted_tokens_are_unknown_and_not_zero():
    summary = summarise(run(), [timing([1, 1], None), timing([1, 1], 2)])
    assert (summary.output_tokens, summary.output_rate) == (None, None)
    assert "no token counts for 1 request" in summary.warnings[0]


def test_a_late_send_shows_beside_ttft():
    summary = summarise(run(), [timing([100], 1, due=0, sent=50 * MS)])
    assert (summary.ttft.median, summary.ttft_from_due.median) == (100 * MS, 150 * MS)
    assert "1 request late, by up to 50 ms" in summary.warnings[0]


@pytest.mark.parametrize(
    ("client", "fixed_tokens", "warning"),
    [
        ({"stalled": SECOND}, 2, "ran late for 50%"),
        ({"saturated": SECOND}, 2, "whole core for 50%"),
        ({}, 3, "did not have the fixed length"),
    ],
)
def test_warnings(client, fixed_tokens, warning):
    (said,) = summarise(run(**client), [timing([1, 1], 2, fixed_tokens=fixed_tokens)]).warnings
    assert warning in said


def test_a_healthy_run_has_no_warning():
    healthy = timing([1, 1], 2, fixed_tokens=2, due=0, sent=2 * MS)
    assert summarise(run(planned=1, stalled=20 * MS), [healthy]).warnings == []
