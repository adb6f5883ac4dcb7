"""Figures from events that are logged one by one, and from histograms. All inputs are synthetic."""

from pytest import approx

from tests.records.reading import figures, read_written
from tests.test_servers import log

DECODE = "Decode batch, #running-req: 9, full token usage: 0.10, mamba usage: 0.96, #queue-req: 23"


def sglang(*lines):
    return "".join(f"[2026-01-01 10:00:{n:02} TP{rank}] {line}\n" for n, (rank, line) in enumerate(lines))


def test_what_sglang_logs_while_it_serves(tmp_path):
    pause = "LONG GARBAGE COLLECTION DETECTED | scheduler | Generation 2 | Duration: {}s | Collected: 1"
    late = "Triton kernel 'k' took 1.90 s to compile after serving started. "
    prefill = "Prefill batch, #new-seq: 2, #new-token: {}, #cached-token: 5, token usage: 0.1, #queue-req: 0"
    lines = [(0, DECODE), (0, pause.format(0.4)), (1, pause.format(0.5)), (0, pause.format(0.3))]
    lines += [(rank, late) for rank in (0, 1, 0, 1)]
    lines += [(rank, prefill.format(tokens)) for tokens in (10, 20, 90) for rank in (0, 1)]
    lines += [(0, "KV cache pool is full. Retract requests. #retracted_reqs: 2, #new_tokens_gained: 700")]
    lines += [
        (0, f"[Expert Balancedness] forward_pass_id=1 current_pass_balancedness={n} ") for n in (0.4, 0.6)
    ]
    (facts,) = read_written(tmp_path, sglang(*lines))
    assert facts.samples[0].state_usage == 0.96
    assert figures(facts) == {
        "gc_pauses": 2,
        "gc_pause_time": 700_000_000,
        "longest_gc_pause": 400_000_000,
        "late_compilations": 1,
        "late_compile_stalls": 2,
        "late_compile_time": 3_800_000_000,
        "prefill_batches": 3,
        "prefilled_tokens": 120,
        "median_prefill_tokens": 20,
        "largest_prefill_tokens": 90,
        "median_prefill_requests": 2,
        "preemptions": 2,
        "retracted_tokens": 700,
        "expert_balance": 0.5,
    }


def test_what_vllm_logs_while_it_serves(tmp_path):
    lines = (
        "GC took 412.000ms to complete. Collected 3 objects (out of 9) in GC generation 2.",
        "Iteration(1): 8 context requests, 2047 context tokens, 1 generation requests",
        "Iteration(2): 0 context requests, 0 context tokens, 9 generation requests",
        "EPLB step: 3 for model m: avg_tokens=5.00, max_tokens=20, balancedness=0.2500, steps until: 1",
    )
    text = log(1, 0, 1.0) + "".join(f"INFO 03-01 10:09:00 [x.py:1] {line}\n" for line in lines)
    found = figures(read_written(tmp_path, text)[0])
    names = ("gc_pause_time", "prefill_batches", "prefilled_tokens", "expert_balance")
    assert [found[name] for name in names] == [412_000_000, 1, 2047, 0.25]


def test_histograms_count_between_two_dumps(tmp_path):
    def dump(n):
        edges = {"0.1": 50, "1.0": 90, "10.0": 100, "+Inf": 100}
        series = {f'queue_time_seconds_bucket{{le="{edge}"}}': count for edge, count in edges.items()}
        series |= {'queue_time_seconds_sum{a="b"}': 60, 'queue_time_seconds_count{a="b"}': 100}
        series |= {'cuda_graph_passes_total{mode="decode_none"}': 1}
        series |= {'cuda_graph_passes_total{mode="decode_cuda_graph"}': 3}
        series |= {f'scheduler_stage_seconds_total{{category="run",forward_overlap="{o}"}}': 2 for o in "ab"}
        series |= {'dp_attention_token_imbalance_ratio_sum{a="b"}': 6}
        series |= {'dp_attention_token_imbalance_ratio_count{a="b"}': 4}
        return "".join(f"sglang:{name} {n * value}\n" for name, value in series.items())

    assert figures(read_written(tmp_path, dump(5) + dump(6))[0]) == {
        "mean_queue_time": 600_000_000,
        "median_queue_time": 100_000_000,
        "p99_queue_time": approx(9.1e9),
        "eager_decode_share": 0.25,
        ("stage_time", "run"): 4_000_000_000,
        "dp_imbalance": 1.5,
    }
