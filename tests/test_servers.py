"""Logs, metrics and results in the graph and the report."""

import shutil
from pathlib import Path

import pytest
from pytest import approx

import horus_rules
from tests.traces import NO_RULES, answer_of, asking, findings, graph_of

SECRET = "hf_" + "x" * 34


def log(running, waiting, usage, kv_tokens=1000, arguments="", lines=10):
    """A synthetic vLLM log with a sample every ten seconds."""
    start = [
        f"non-default args: {{'model': 'm', 'hf_token': '{SECRET}'{arguments}}}",
        "Initializing a V1 LLM engine (v0.24.0) with config: model='m', tensor_parallel_size=1",
        "Model loading took 2.0 GiB memory and 3.0 seconds",
        f"GPU KV cache size: {kv_tokens:,} tokens",
        "Starting vLLM API server 0 on http://127.0.0.1:8000",
    ]
    load = (
        "Engine 000: Avg prompt throughput: 1.0 tokens/s, Avg generation throughput: 50.0 tokens/s, "
        f"Running: {running} reqs, Waiting: {waiting} reqs, GPU KV cache usage: {usage}%"
    )
    timed = [*((0, line) for line in start), *((10 * (n + 1), load) for n in range(lines))]
    return "".join(f"INFO 03-01 10:{at // 60:02}:{at % 60:02} [x.py:1] {line}\n" for at, line in timed)


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize(
    ("load", "expected"),
    [
        ((4, 12, 10.0), {"request_limit": 0.75}),
        ((4, 12, 75.0), {}),  # a fifth request would not fit
        ((3, 1, 95.0), {"kv_capacity": 0.25}),
        ((3, 0, 95.0), {}),
        ((2, 0, 5.0), {}),
    ],
)
def test_what_caps_the_batch(tmp_path, load, expected):
    report = horus_rules.check(written(tmp_path, "log", log(*load, arguments=", 'max_num_seqs': 4")))
    assert {finding.rule: finding.bound for finding in report.findings} == expected
    assert all(finding.basis == "estimated" for finding in report.findings)
    if "request_limit" in expected:
        assert [change.spelling for change in report.findings[0].remedies[0].changes] == ["--max-num-seqs 20"]


def test_a_log_without_its_start_still_shows_a_full_cache(tmp_path):
    tail = "".join(log(3, 1, 95.0).splitlines(keepends=True)[5:])
    report = horus_rules.check(written(tmp_path, "log", tail))
    assert (list(findings(report)), answer_of(report, "request_limit")) == (["kv_capacity"], "needs")


def test_the_report_of_a_log(cli, tmp_path):
    path = written(tmp_path, "log", log(3, 1, 95.0))
    report = horus_rules.check(path)
    assert (report.run.engine, report.run.version, report.run.model, report.run.kv_tokens) == (
        "vllm",
        "0.24.0",
        "m",
        1000,
    )
    assert (report.devices, report.warnings) == ([], [])
    assert (report.servers[0].window_ns, report.servers[0].memory_bytes) == (
        100 * 10**9,
        {"weights": 2 * 2**30},
    )
    assert answer_of(report, "launch_bound") == answer_of(report, "preemptions") == "needs"
    assert "KV cache        1,000 tokens" in cli("check", path).stdout
    assert cli("check", path, "--fail-above", "20%").exit_code == 1
    assert asking(path, window="15s:40s")("[count(samples) * 1s, covered(samples), run.window]") == [
        3e9,
        25e9,
        25e9,
    ]


def test_a_secret_reaches_neither_a_query_nor_the_cache(tmp_path):
    graph = graph_of(written(tmp_path, "log", log(1, 0, 1.0)))
    assert "hf_token" in graph.texts and not any(SECRET in text for text in graph.texts)


def test_several_starts_are_several_runs(cli, tmp_path):
    path = written(
        tmp_path, "log", log(3, 1, 95.0) + log(2, 0, 5.0, kv_tokens=2000) + log(0, 0, 0.0, 3000, lines=0)
    )
    report = horus_rules.check(path)
    assert [(run.kv_tokens, run.judged) for run in report.runs] == [
        (1000, False),
        (2000, True),
        (3000, False),
    ]
    assert (report.run.kv_tokens, report.findings) == (2000, [])
    assert list(findings(horus_rules.check(path, run=1))) == ["kv_capacity"]
    assert cli("check", path, "--run", "4").exit_code == 2


def test_each_log_is_a_replica_and_all_their_gpus_count(tmp_path):
    written(tmp_path, "a.log", log(3, 1, 95.0))
    written(tmp_path, "b.log", log(2, 0, 5.0, kv_tokens=2000))
    report = horus_rules.check(tmp_path)
    assert (report.run.gpus, report.run.kv_tokens) == (2, 3000)
    assert findings(report)["kv_capacity"].bound == 0.25
    assert findings(report)["kv_capacity"].message.startswith("On a.log: ")


def test_the_batch_can_grow_only_until_the_cache_is_full(tmp_path):
    report = horus_rules.check(written(tmp_path, "log", log(4, 36, 50.0, arguments=", 'max_num_seqs': 4")))
    assert findings(report)["request_limit"].bound == approx(0.5)


def dump(tokens, engine="vllm"):
    name = f"{engine}:generation_tokens_total"
    return f'# TYPE {name} counter\n{name}{{model_name="m"}} {tokens}\n'


def generated(report):
    return {figure.server: figure.value for figure in report.figures if figure.name == "generated_tokens"}


def test_two_dumps_give_their_difference(tmp_path):
    paths = [written(tmp_path, name, dump(count)) for name, count in (("after", 900), ("before", 200))]
    assert horus_rules.check(*paths, settings=NO_RULES).metrics["generated_tokens"].value == 700


def test_dumps_are_paired_within_their_server(tmp_path):
    for name, running, counts in (("a", 1, (10, 30)), ("b", 2, (500, 900))):
        (tmp_path / name).mkdir()
        written(tmp_path / name, "log", log(running, 0, 1.0))
        for count in counts:
            written(tmp_path / name, f"{count}.txt", dump(count))
    assert generated(horus_rules.check(tmp_path, settings=NO_RULES)) == {"a/log": 20, "b/log": 400}


def test_a_file_beside_several_logs_is_no_server(tmp_path):
    written(tmp_path, "a.log", log(1, 0, 1.0))
    written(tmp_path, "b.log", log(2, 0, 1.0))
    written(tmp_path, "config.json", '{"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 8}')
    written(tmp_path, "metrics.txt", dump(5))
    written(tmp_path, "report.json", "")
    report = horus_rules.check(tmp_path, settings=NO_RULES)
    assert [server.name for server in report.servers] == ["a.log", "b.log"]
    assert [figure.server for figure in report.figures if figure.name == "layers"] == ["a.log", "b.log"]
    assert not generated(report) and any("any of the servers" in warning for warning in report.warnings)


def test_a_copy_of_a_log_and_another_engines_metrics_are_skipped(tmp_path):
    written(tmp_path, "a.log", log(1, 0, 1.0))
    written(tmp_path, "copy.log", log(1, 0, 1.0))
    written(tmp_path, "metrics.txt", dump(5, "sglang"))
    report = horus_rules.check(tmp_path, settings=NO_RULES)
    assert (report.run.gpus, generated(report), len(report.warnings)) == (1, {}, 2)


def test_loose_files_join_a_capture_and_leave_its_figures_alone(tmp_path):
    capture = shutil.copytree(Path(__file__).parents[1] / "fixtures/captures/vllm", tmp_path / "run")
    alone = horus_rules.check(capture, settings=NO_RULES)
    log_beside = (capture / "server-0/server.log").rename(tmp_path / "server.log")
    written(capture, "after.txt", dump(5))
    report = horus_rules.check(capture, log_beside, settings=NO_RULES)
    assert report.servers == alone.servers
    assert generated(report) == generated(alone) != {}


def test_a_window_ends_where_each_log_does(tmp_path):
    written(tmp_path, "a.log", log(3, 1, 95.0, lines=4))
    written(tmp_path, "b.log", log(2, 0, 5.0, lines=30))
    report = horus_rules.check(tmp_path, window="0s:300s")
    assert [server.window_ns for server in report.servers] == [40 * 10**9, 300 * 10**9]
    assert findings(report)["kv_capacity"].bound == 0.25


def test_a_file_that_no_rule_can_judge_cannot_pass_a_gate(cli, tmp_path):
    config = '{"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 8}'
    path = written(tmp_path, "config.json", config)
    assert horus_rules.check(path, settings=NO_RULES).metrics["layers"].value == 2
    assert cli("check", path, "--fail-above", "5%").exit_code == 2


def test_every_public_record_loads(corpus):
    paths = [path for folder in ("logs", "metrics", "bench", "other") for path in (corpus / folder).iterdir()]
    assert len(paths) > 50
    for path in paths:
        assert [name for name, _ in graph_of(path).notes.inputs] == [str(path)]


def test_the_public_log_with_a_starved_cache(corpus):
    report = horus_rules.check(corpus / "logs/vllm-0.24-kv-stress.log")
    assert (list(findings(report)), report.run.kv_tokens) == (["kv_capacity"], 142_896)
    assert "about 18" in report.findings[0].message and "88% to 99.9%" in report.findings[0].message


def test_preemptions_that_only_the_metrics_count(corpus):
    log, table = (
        corpus / "logs/vllm-0.24-kimi-mi355x-preempt.log.gz",
        "aiperf-kimi-mi355x-conc32.server_metrics.csv",
    )
    assert answer_of(horus_rules.check(log), "preemptions") == "needs"
    assert "95 times" in findings(horus_rules.check(log, corpus / "other" / table))["preemptions"].message


@pytest.mark.parametrize(
    ("name", "rates", "answer"),
    [
        ("logs/vllm-0.24-speculative.log", [0.73, 0.47, 0.25, 0.14, 0.08], "findings"),
        ("metrics/vllm-minimax-eagle3.txt", [0.665, 0.42, 0.259], "cleared"),
    ],
)
def test_acceptance_by_position(corpus, name, rates, answer):
    report = horus_rules.check(corpus / name)
    assert [figure.value for figure in report.figures if figure.name == "acceptance"] == approx(
        rates, abs=0.005
    )
    assert answer_of(report, "draft_depth") == answer


def test_a_wide_split_with_no_nvlink(corpus):
    log = corpus / "logs/vllm-dev-a40-tp4.log"
    assert list(findings(horus_rules.check(log))) == ["custom_all_reduce_off", "overlap_off"]
    with_links = horus_rules.check(log, corpus / "other/topo-4xa40-no-nvlink.txt")
    assert (list(findings(with_links)), with_links.run.gpus) == (["split_without_nvlink", "overlap_off"], 4)


def test_a_nearly_idle_server_has_nothing_to_find(corpus):
    assert horus_rules.check(corpus / "logs/vllm-0.6.4-llama8b.log").findings == []
