"""A capture's own profiler must not dilute a bound."""

import json

import pytest
from pytest import approx

import horus_rules
from horus_rules.units import SECOND
from tests.traces import answer_of, asking, findings

START = 1_700_000_000 * SECOND


def period(start, end):
    return {"start": START + start * SECOND, "end": START + end * SECOND}


def capture(folder, stalled, paused):
    """Synthetic: twenty seconds at a limit of 4 with 12 queued, and no token in the stalled ones."""
    (server := folder / "server-0").mkdir()
    manifest = {"format": "horus-capture", "version": 1, "status": "complete", "engine": "vllm"}
    manifest |= {"servers": [{"folder": "server-0", "address": "a"}], "measured": period(0, 20)}
    (folder / "capture.json").write_text(json.dumps(manifest | {"paused": paused}))
    flags = {"format": "horus-flags", "version": 1, "engine": "vllm", "engine_version": None, "role": None}
    (server / "flags.json").write_text(json.dumps(flags | {"effective": {"max_num_seqs": "4"}}))
    lines, tokens = [{"format": "horus-metrics", "version": 1}], 0
    for second in range(21):
        tokens += 0 if second in stalled else 40
        values = {
            "num_requests_running": 0 if second in stalled else 4,
            "num_requests_waiting": 12,
            "kv_cache_usage_perc": 0.1,
            "generation_tokens_total": tokens,
        }
        text = "".join(f'vllm:{name}{{engine="0"}} {value}\n' for name, value in values.items())
        lines.append({"time": START + second * SECOND, "text": text})
    (server / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder


@pytest.mark.parametrize(
    ("stalled", "paused", "held_up", "bound"),
    [
        (range(6, 11), [period(5, 10)], 5, 0.75),
        ((), [period(5, 10)], 0, 0.75),  # it served while the profiler wrote
        (range(6, 11), [], 0, 0.75 * 15 / 20),  # the stall is the server's own
    ],
)
def test_only_a_stall_under_the_profiler_is_left_out(tmp_path, stalled, paused, held_up, bound):
    folder = capture(tmp_path, stalled, paused)
    assert asking(folder)("count(x for x in samples if x.held_up)") == held_up
    assert findings(horus_rules.check(folder))["request_limit"].bound == approx(bound)


def test_a_window_loses_only_the_part_of_a_stall_that_it_holds(tmp_path):
    folder = capture(tmp_path, range(6, 16), [period(5, 15)])
    assert asking(folder, window="1s:7.5s")("sum(sampled_time(s) for s in servers)") == 4 * SECOND


def test_a_stall_alone_clears_no_rule(tmp_path):
    folder = capture(tmp_path, range(6, 16), [period(5, 15)])
    assert answer_of(horus_rules.check(folder, window="7.5s:12.5s"), "kv_capacity") == "needs"
