import pytest

from horus_rules.errors import InputError
from horus_rules.ingest.records.prometheus import combine_dumps, facts_from_dumps, read_dump
from horus_rules.units import SECOND
from tests.records.reading import figures, read_written


def dump(generated, running=0, started=100, usage="kv_cache_usage_perc"):
    labels = '{engine="0",model_name="m"}'
    return (
        f"process_start_time_seconds {started}\nvllm:num_requests_running{labels} {running}\n"
        f"vllm:{usage}{labels} 0.5\nvllm:generation_tokens_total{labels} {generated}\n"
        f"vllm:generation_tokens_created{labels} 1.7e9\n"
    )


def test_untimed_dumps_are_ordered_by_their_counters():
    facts = facts_from_dumps([(None, dump(500)), (None, dump(200))])
    assert (figures(facts), facts.samples, facts.warnings) == ({"generated_tokens": 300}, [], [])


@pytest.mark.parametrize("usage", ["kv_cache_usage_perc", "gpu_cache_usage_perc"])
def test_timed_dumps_give_rates(usage):
    facts = facts_from_dumps([(2 * SECOND, dump(500, 4, usage=usage)), (0, dump(200, usage=usage))])
    assert [(s.running, s.kv_usage, s.generation_rate) for s in facts.samples] == [
        (0, 0.5, None),
        (4, 0.5, 150),
    ]


def test_a_reset_is_noticed():
    facts = facts_from_dumps([(n * SECOND, dump(count)) for n, count in enumerate((200, 500, 40, 50))])
    assert figures(facts) == {"generated_tokens": 350}
    assert "reset 1 time" in facts.warnings[0]


def test_dumps_appended_to_one_file_are_not_added_up(tmp_path):
    (facts,) = read_written(tmp_path, dump(200) + "Fri 10:00\n" + dump(500))
    assert figures(facts) == {"generated_tokens": 300}


def test_only_dumps_of_one_start_combine(tmp_path):
    for name, text in {
        "a": dump(200),
        "b": dump(500),
        "restarted": dump(900, started=101),
        "prose": "no",
    }.items():
        (tmp_path / name).write_text(text)
    assert figures(combine_dumps([read_dump(tmp_path / "b"), read_dump(tmp_path / "a")])) == {
        "generated_tokens": 300
    }
    assert combine_dumps([read_dump(tmp_path / "a"), read_dump(tmp_path / "restarted")]) is None
    assert combine_dumps([read_dump(tmp_path / "a"), read_dump(tmp_path / "prose")]) is None


def test_sglang_counts_each_replica_once_and_starts_its_counters_late():
    before = "".join(
        f'sglang:num_running_reqs{{dp_rank="{dp}",tp_rank="{tp}",priority="{priority}"}} 5\n'
        for dp in range(2) for tp in range(2) for priority in ("", "1")
    )  # fmt: skip
    after = before + "".join(
        f'sglang:num_retracted_requests_total{{dp_rank="{dp}",tp_rank="{tp}"}} 3\n'
        for dp in range(2)
        for tp in range(2)
    )
    facts = facts_from_dumps([(0, before), (SECOND, after)])
    assert figures(facts) == {"preemptions": 6}
    assert [(s.replica, s.running, s.preemptions) for s in facts.samples[2:]] == [(0, 5, 3), (1, 5, 3)]


def test_a_damaged_line_is_warned_of(tmp_path):
    (facts,) = read_written(tmp_path, dump(200) + 'vllm:prompt_tokens_total{engine="0",mod')
    assert "1 line" in facts.warnings[0]


def test_a_blank_cell_is_not_a_zero(tmp_path):
    table = "timestamp,num_requests_running,generation_tokens_total\n0,1,1000\n1,1,\n2,1,1040\n"
    (facts,) = read_written(tmp_path, table)
    assert figures(facts) == {"generated_tokens": 40}
    assert facts.samples[2].generation_rate is None


def test_a_table_is_timed_by_its_clock_and_not_its_offset(tmp_path):
    (facts,) = read_written(tmp_path, "relative_time_sec,timestamp,num_requests_running\n0,1770000000500,1\n")
    assert facts.samples[0].time == 1_770_000_000_500_000_000


def test_a_percentage_under_a_fractions_name_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 2"):
        read_written(tmp_path, "timestamp,vllm:kv_cache_usage_perc\n0,55\n")
