import gzip
import json
import math
import random
import shutil

import pytest

from horus_rules import HorusError, compare
from horus_rules.ingest.facts import Benchmark
from horus_rules.lab.compare.matching import Group
from horus_rules.lab.compare.ratios import ratio_of
from horus_rules.lab.compare.runs import Run
from tests.conftest import ROOT


def result(rate, concurrency=8, prompt=100, reply=50, failed=0, **fields):
    """A synthetic result of `vllm bench serve`."""
    done = 200 - failed
    return {
        "num_prompts": 200,
        "request_rate": "inf",
        "max_concurrency": concurrency,
        "completed": done,
        "failed": failed,
        "total_input_tokens": round(done * prompt),
        "total_output_tokens": round(done * reply),
        "output_throughput": rate,
        "duration": done * reply / rate if rate else 1,
    } | fields


def repeats(*rates, **fields):
    return [result(rate, **fields) for rate in rates]


@pytest.fixture
def written(tmp_path):
    def write(control, candidate):
        for name, results in (("a", control), ("b", candidate)):
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "runs.jsonl").write_text("\n".join(map(json.dumps, results)))
        return tmp_path / "a", tmp_path / "b"

    return write


@pytest.fixture
def compared(written):
    return lambda control, candidate, **options: compare(*written(control, candidate), **options)


def said(found):
    return " ".join([*found.withheld, *found.warnings])


def test_public_repeats_are_paired_by_their_prompts(corpus):
    one, two, four = (corpus / f"bench/vllm-a40-tp{gpus}-rep*" for gpus in (1, 2, 4))
    found = compare(one, two)
    assert found.outcome == "better" and found.interval == pytest.approx((1.373, 1.514), abs=0.001)
    assert sorted(round(each.ratio, 2) for each in found.workloads) == [1.42, 1.43, 1.48]
    per_gpu = compare(one, four, control_gpus=1, candidate_gpus=4)
    assert per_gpu.outcome == "worse" and all(0.36 < each.ratio < 0.415 for each in per_gpu.workloads)
    assert compare(two, four).outcome == "undecided"


def test_public_results_of_every_tool(corpus):
    engines = compare(*(corpus / f"bench/sglbench-h200-{name}-*" for name in ("sglang", "vllm")))
    assert (engines.outcome, round(engines.ratio, 3)) == ("better", 1.036)
    samplers = compare(*sorted(corpus.glob("bench/vllm-l20-*")))
    assert samplers.outcome == "undecided" and "names differ" in said(samplers)
    itself = compare(corpus / "bench", corpus / "bench")
    assert (itself.outcome, itself.ratio, itself.unmatched) == ("undecided", 1, [])


def test_repeats_get_welchs_interval_in_any_order(compared):
    control, candidate = [math.exp(x) for x in (5.0, 5.02)], [math.exp(x) for x in (5.1, 5.11, 5.15)]
    found = compared(repeats(*control), repeats(*candidate))
    # Variances of the means 1e-4 and 7e-4/3, which give 2.985 degrees of freedom.
    assert found.interval == pytest.approx(
        [math.exp(0.11 + t * 0.018257) for t in (-3.1915, 3.1915)], rel=1e-4
    )
    assert compared(repeats(*control), repeats(*candidate[::-1])).interval == pytest.approx(found.interval)


def test_a_sweep_is_paired_by_load_and_length_and_lists_the_rest(compared):
    control = [result(100, 1), result(500, 8), result(300, 8, reply=400), result(900, 64)]
    candidate = [result(333, 8, reply=400), result(545, 8), result(110, 1), result(9000, 128)]
    found = compared(control, candidate)
    assert (found.outcome, found.method) == ("better", "workloads")
    assert [round(each.ratio, 2) for each in found.workloads] == [1.1, 1.09, 1.11]
    assert [(each.side, each.concurrency) for each in found.unmatched] == [
        ("control", 64),
        ("candidate", 128),
    ]


@pytest.mark.parametrize("counts", [[(1, 3)], [(2, 5)], [(1, 1)] * 3, [(3, 3), (1, 1), (2, 1)]])
def test_the_interval_covers_the_truth_for_any_numbers_of_runs(counts):
    chance = random.Random(0)

    def runs(count):
        return [Run(ROOT, Benchmark("vllm", output_rate=chance.gauss(100, 3)), None) for _ in range(count)]

    intervals = [ratio_of([Group(None, *map(runs, n)) for n in counts], 1).interval(0.95) for _ in range(500)]
    assert 0.92 < sum(low < 1 < high for low, high in intervals) / 500 < 0.98


def test_repeats_with_seeds_of_their_own_are_pooled_and_the_interval_widened(compared):
    control = [result(rate, prompt=prompt) for rate, prompt in ((100, 100), (101, 100.5), (100.5, 101))]
    candidate = [result(rate, prompt=prompt) for rate, prompt in ((104, 96), (105, 96.5), (104.5, 95))]
    found = compared(control, candidate)
    assert (found.outcome, len(found.workloads)) == ("undecided", 1) and "widened" in said(found)


def test_a_chance_twin_among_prompts_of_one_length_leaves_no_run_out(compared):
    control = [result(rate, prompt=prompt) for rate, prompt in ((100, 100), (101, 99.99), (100.5, 99.98))]
    candidate = [result(rate, prompt=prompt) for rate, prompt in ((110, 100), (111, 99.97), (112, 99.96))]
    found = compared(control, candidate)
    assert (found.outcome, found.unmatched) == ("better", [])


def test_equivalent_needs_the_interval_inside_the_margin(compared):
    sides = repeats(100, 100.4, 99.8), repeats(101, 101.2, 100.9)
    assert compared(*sides).outcome == "equivalent"
    assert compared(*sides, margin=0.005).outcome == "better"


def test_a_noisy_gain_says_how_many_more_runs_it_needs(compared):
    found = compared(repeats(100, 104, 96), repeats(105, 109, 101))
    assert found.outcome == "undecided" and 2 <= found.more_runs <= 5


@pytest.mark.parametrize("rate", [100.001, 300])
def test_one_run_a_side_is_undecided(compared, rate):
    found = compared(repeats(100), repeats(rate))
    assert found.outcome == "undecided" and found.interval[0] < 0.9 and found.interval[1] > 1.1


def test_copies_and_warm_ups_are_no_repeats(compared):
    found = compared(repeats(100, 100, 100), [*repeats(110, 110), result(20, run_number=-1)])
    assert (found.method, found.ratio) == ("single", pytest.approx(1.1))
    assert "Copies" in said(found) and "Warm-up" in said(found)


def test_runs_are_not_tested_against_themselves(compared):
    found = compared(repeats(100, 100.1, 100.2), repeats(100, 100.1, 100.2))
    assert found.outcome == "undecided" and "same runs" in said(found)


@pytest.mark.parametrize(("rate", "outcome"), [(150, "undecided"), (50, "worse")])
def test_failures_cannot_buy_a_win(compared, rate, outcome):
    candidate = repeats(rate, rate + 1, rate + 2, failed=20, prompt=100.2)
    found = compared(repeats(100, 101, 102), candidate)
    assert found.outcome == outcome and "failed" in said(found)


def test_a_load_that_the_candidate_never_survived_withholds_a_win(compared):
    found = compared([*repeats(100, 101), result(500, 64)], [*repeats(150, 151), result(0, 64, failed=200)])
    assert found.outcome == "undecided" and "100% of the candidate's requests failed" in said(found)


@pytest.mark.parametrize("gain", [1.5, 1.11])
def test_workloads_that_disagree_give_no_outcome(compared, gain):
    control = [*repeats(100, 100.5, 101), *repeats(500, 501, 503, concurrency=64)]
    candidate = [*repeats(90, 90.5, 91), *repeats(500 * gain, 502 * gain, 503 * gain, concurrency=64)]
    found = compared(control, candidate)
    assert found.outcome == "undecided" and "x0.900 with 8 at once" in said(found)


def test_several_models_or_datasets_are_told_apart(compared):
    def side(gain):
        return [
            result(rate * gain, model_id=model, dataset_name=dataset)
            for rate, model, dataset in ((100, "m", "x"), (700, "n", "x"), (300, "m", "y"))
        ]

    assert [each.ratio for each in compared(side(1), side(1.2)[::-1]).workloads] == pytest.approx([1.2] * 3)


def test_a_rate_that_both_keep_up_with_and_a_longer_tail_are_pointed_out(compared):
    control = repeats(100, 100.1, request_rate=2, p99_ttft_ms=100)
    found = compared(control, repeats(100.2, 100.3, request_rate=2, p99_ttft_ms=150))
    assert "echoes" in said(found) and "p99 TTFT is longer in 1 workload, by up to 50%" in said(found)


def test_files_are_known_by_content(written):
    a, b = written(repeats(100, 101), repeats(120, 121))
    (a / "notes.json").write_text('{"about": "nothing"}')
    (b / "runs.jsonl").rename(odd := b / "[x].bin").write_bytes(gzip.compress(odd.read_bytes()))
    found = compare(a / "*", odd)
    assert found.outcome == "better" and "notes.json" in said(found)


def test_a_folder_of_captures(tmp_path):
    for engine in ("vllm", "sglang"):
        shutil.copytree(ROOT / "fixtures/captures" / engine, tmp_path / engine)
    found = compare(ROOT / "fixtures/captures/sglang-nsys", tmp_path)
    assert found.candidate.runs == 2 and "profiler" in said(found) and "skipped" not in said(found)


def test_bad_input_names_its_cause(written, tmp_path):
    a, b = written([result(100, 8)], [result(100, 16)])
    (stray := tmp_path / "stray.txt").write_text("hello")
    (cut := tmp_path / "cut.json").write_text(json.dumps(result(100))[:-9])
    (dead := tmp_path / "dead.json").write_text(json.dumps(result(0, failed=200)))
    for candidate, options, cause in (
        (b, {}, "no workload in common(?s:.*)candidate: 16 at once"),
        (b / "*.txt", {}, "no file matches"),
        (b / "absent", {}, "no such file"),
        (stray, {}, "not a benchmark result"),
        (cut, {}, "damaged or cut short"),
        (dead, {}, "no run here completed"),
        (a, {"control_gpus": 2}, "needs both"),
    ):
        with pytest.raises(HorusError, match=cause):
            compare(a, candidate, **options)


def test_the_command(cli, written):
    sides = written(repeats(100, 101, 102), [*repeats(150, 151, 152), result(1, 2, model_id="[red]\x1b[2J")])
    document = json.loads(cli("compare", *sides, "--format", "json").stdout)
    assert (document["outcome"], document["status"]) == ("better", "DRAFT")
    assert document["interval"][0] < document["ratio"] < document["interval"][1]
    text = cli("compare", *sides, "--control-gpus", 1, "--candidate-gpus", 2).stdout
    assert "WORSE: x0.748 in output tokens a second per GPU" in text and "Left out" in text
    assert "\x1b" not in text
    unquoted = cli("compare", *sides, sides[0])
    assert unquoted.exit_code == 2 and "quotes" in unquoted.stderr
