"""The figures that the corpus's README gives, and those that two files of one run must agree on."""

import json
from statistics import median

import pytest
from pytest import approx

from horus_rules.errors import InputError
from horus_rules.graph.figures import FIGURES
from horus_rules.ingest.facts import Facts
from horus_rules.ingest.records.formats import FORMATS, format_of
from horus_rules.ingest.records.text import read_head, read_text
from tests.records.reading import CORPUS, figures, memory, needs_corpus, read

pytestmark = needs_corpus
FILES = sorted(
    path for folder in ("logs", "metrics", "bench", "other") for path in CORPUS.glob(f"{folder}/*")
)


def one(name):
    (facts,) = read(CORPUS / name)
    return facts


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_one_format_claims_each_file_and_reads_it(path):
    head = read_head(path)
    (claimed,) = [known for known in FORMATS if known.recognises(head)]
    for facts in claimed.read(path):
        assert facts != Facts(facts.engine)
        assert all(FIGURES[figure.name].unit == figure.unit for figure in facts.figures)
        assert bool(facts.warnings) == ("cut-short" in path.name or "nccl" in path.name)


def test_no_trace_or_prose_is_claimed():
    others = [
        *CORPUS.glob("kineto/*.json*"),
        *CORPUS.glob("nsys/*.sqlite*"),
        *CORPUS.glob("*.*"),
        *CORPUS.parent.glob("*.md"),
    ]
    assert [path.name for path in others if path.is_file() and format_of(read_head(path))] == []


@pytest.mark.parametrize(
    "path",
    [path for path in FILES if path.stat().st_size < 60_000 and "-rep" not in path.name],
    ids=lambda path: path.name,
)
def test_a_cut_file_is_read_or_refused_by_name(path, tmp_path):
    text, cut = read_text(path)[:60_000], tmp_path / "cut"
    for share in (0.3, 0.8):
        cut.write_text(text[: int(len(text) * share)])
        try:
            assert format_of(read_head(cut)) is None or read(cut)
        except InputError as error:
            assert error.path == cut


def test_a_full_cache_holds_the_batch():
    facts = one("logs/vllm-0.24-kv-stress.log")
    held = [s for s in facts.samples if s.waiting and s.kv_usage > 0.8]
    assert facts.kv_tokens == 142_896
    assert {s.running for s in held} == {17, 18, 19}
    assert (min(s.kv_usage for s in held), max(s.kv_usage for s in held)) == (0.881, 0.999)
    assert median(s.kv_usage for s in held) < 0.95


def test_only_the_metrics_count_the_preemptions():
    log = one("logs/vllm-0.24-kimi-mi355x-preempt.log.gz")
    metrics = one("other/aiperf-kimi-mi355x-conc32.server_metrics.csv")
    (run,) = one("bench/aiperf-kimi-mi355x-conc32.json").benchmarks
    assert "preemptions" not in figures(log)
    assert {sample.preemptions for sample in log.samples} == {None}
    assert figures(metrics)["preemptions"] == 95
    assert figures(metrics)["prefix_hit_rate"] == approx(58_571_398 / 63_962_583)
    assert figures(metrics)["finished_requests"] == run.completed == 646
    assert log.kv_tokens == metrics.kv_tokens == 1_854_891
    assert (run.median_tpot, run.median_itl, run.concurrency) == (67_739_992, 43_104_418, 32)


def test_acceptance_in_a_log():
    found = figures(one("logs/vllm-0.24-speculative.log"))
    assert [round(100 * found["acceptance", str(n)]) for n in range(1, 6)] == [73, 47, 25, 14, 8]


@pytest.mark.parametrize(
    "name", ["metrics/vllm-minimax-eagle3.txt", "other/vllm-minimax-eagle3.acceptance.json"]
)
def test_acceptance_matches_its_authors(name):
    answer = json.loads((CORPUS / "other/vllm-minimax-eagle3.acceptance.json").read_text())
    facts = one(name)
    assert figures(facts)["drafts"] == 43_680
    assert [figures(facts)["acceptance", n] for n in "123"] == approx(
        answer["synthetic_acceptance_rates"], abs=1e-6
    )
    assert facts.samples == []


def test_four_gpus_without_nvlink():
    log, links = one("logs/vllm-dev-a40-tp4.log"), one("other/topo-4xa40-no-nvlink.txt").links
    assert (log.gpus, log.effective["disable_custom_all_reduce"]) == (4, "true")
    assert memory(log) == {"weights": 3.63, "kv_cache": 36.93, "graphs": 1.09}
    assert len(links) == 12
    assert {(link.gpu, link.peer): link.kind for link in links if link.kind != "SYS"} == {
        (0, 1): "PXB", (1, 0): "PXB", (2, 3): "PIX", (3, 2): "PIX",
    }  # fmt: skip


def test_an_idle_old_server():
    facts = one("logs/vllm-0.6.4-llama8b.log")
    assert (facts.version, facts.gpus, facts.kv_tokens) == ("0.6.4.post1", 2, 31_284 * 16)
    assert facts.effective["enable_chunked_prefill"] == "true"
    assert {sample.waiting for sample in facts.samples} == {0}


def test_sglang_adds_up_its_pools_and_its_draft_model():
    facts = one("logs/sglang-gb10-spec.log")
    assert memory(facts) == {"weights": 69.14, "kv_cache": 33.18, "graphs": 6.29, "unused": 6.22}
    assert (facts.kv_tokens, facts.effective["max_running_requests"]) == (185_897, "48")


def test_negative_graph_memory_is_left_out():
    assert memory(one("logs/vllm-0.15-llama70b-tp1.log")) == {"weights": 39.89, "kv_cache": 119.35}


def test_a_table_of_scrapes():
    facts = one("other/vllm-0.15-llama70b-tp1.server_metrics.csv")
    assert figures(facts)["generated_tokens"] == 2_921_469
    assert (facts.samples[1].kv_usage, facts.samples[1].generation_rate) == (0.0311, approx(64.33, rel=0.01))


def test_throughput_by_gpus():
    rates = [
        [round(one(f"bench/vllm-a40-tp{gpus}-rep{n}.json").benchmarks[0].output_rate) for n in (1, 2, 3)]
        for gpus in (1, 2, 4)
    ]
    assert rates == [[647, 812, 671], [955, 1158, 956], [1073, 1179, 1067]]


def test_other_benchmarks():
    appended = read(CORPUS / "bench/sglbench-two-records.jsonl")
    assert [round(run.output_rate, 1) for facts in appended for run in facts.benchmarks] == [175.9, 175.6]
    assert memory(one("bench/sglbench-h200-sglang-c16-rep1.json"))["weights"] == 16.52
    assert one("bench/guidellm-report-v2.json").benchmarks[0].median_tpot == 1_045_976
    assert one("bench/sglang-qwen3-30b-gb300-tp4-bs16.jsonl").benchmarks[0].output_rate == 16 * 2048 / 8.5193


def test_measured_bandwidth():
    nccl = figures(one("other/nccl-tests-2node-8gpu.log"))
    assert (nccl["bus_bandwidth", "33554432"], nccl["collective_ranks"]) == (approx(4.17e9), 16)
    assert [f.value for f in one("other/ncu-l20-decode-attention.csv").figures] == approx(
        [330.847682e9, 0.38370986]
    )
    assert [f.value for f in one("other/ncu-details-deepseek-ocr.csv").figures] == approx([345.14e9, 0.1966])
    gpu = one("other/dcgm-exporter-gb200.txt").gpu_samples[0]
    assert (gpu.memory_used, gpu.sm_clock_mhz, gpu.power_watts) == (16 * 2**20, 120, 170.582)


def test_profiler_summaries():
    kernel = one("other/vllm-l20-sampler-custom.cuda_gpu_kern_sum.csv").totals[0]
    call = one("other/vllm-l20-sampler-flashinfer.cuda_api_sum.csv").totals[0]
    assert (kernel.kind, kernel.count, kernel.time) == ("kernel", 2408, 168_850_402)
    assert (call.kind, call.name, call.count) == ("call", "cudaEventSynchronize", 348)
