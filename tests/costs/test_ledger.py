"""The cost ledger, with and without measurements, and the headline."""

import json

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from typer.testing import CliRunner

from horus_rules.cli.estimate import estimate as command
from horus_rules.diagnose.costs.estimate import estimate
from horus_rules.diagnose.costs.headline import headline
from horus_rules.diagnose.costs.measured import cost_ledger
from horus_rules.errors import HorusError
from horus_rules.render.headline import headline_rows
from tests.costs.configs import CONFIGS, config
from tests.test_servers import log, written
from tests.traces import graph_of

ON_AN_H100 = (
    "WARNING 03-01 10:00:00 [x.py:1] Config file not found at E=8,device_name=NVIDIA_H100_80GB_HBM3.json\n"
)


def focused(*paths):
    return graph_of(*paths, window="auto")


def test_a_worked_example(tmp_path):
    ledger = estimate(
        config(tmp_path, "llama-3-8b"), "H100", concurrency=32, input_tokens=900, output_tokens=200
    )
    layers = 32 * (4096 * (6144 + 4096) + 3 * 4096 * 14336)
    weights, cache = 2 * (layers + 4096 * 128256), 32 * 1000 * 131072
    step = ledger.term("decode_step", "step")
    assert (step.floor_ns, step.estimate_ns) == approx(
        [(weights + cache) / 3350 / e for e in (1, 0.8)], abs=2
    )
    flops = 2 * 900 * layers + 32 * 4 * 4096 * 900 * 900 / 2
    assert ledger.term("user_latency", "first_token").floor_ns == approx(flops / 989_000, abs=1)
    assert ledger.throughput.decode_ceiling == approx(32e9 / step.floor_ns)


@pytest.fixture(scope="module")
def configs(tmp_path_factory):
    return [config(tmp_path_factory.mktemp("model"), name) for name in CONFIGS]


@given(st.data())
def test_no_estimate_is_under_its_floor_or_passed_off_as_measured(configs, data):
    def pick(*values):
        return data.draw(st.sampled_from(values))

    sizes = {"tp": pick(2, 4, 8), "pp": pick(1, 2), "dp": pick(1, 3), "attention_dp": pick(1, 2)}
    load = {"concurrency": pick(1, 7, 300), "input_tokens": pick(1, 4000), "output_tokens": pick(1, 500)}
    try:
        ledger = estimate(
            pick(*configs), pick("b200", "mi300x", "l40s"), weights=pick(None, "fp4"), **sizes, **load
        )
    except HorusError:
        return
    for section in ledger.sections:
        for term in filter(None, (*section.terms, section.total)):
            assert (term.estimate_ns or 0) >= (term.floor_ns or 0) and term.measured_ns is None
            assert set(term.ceilings) <= {ceiling.key for ceiling in ledger.ceilings}
    rates = ledger.throughput
    assert rates.with_prefill_estimate <= 1.001 * rates.decode_ceiling >= rates.decode_estimate


def run(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_command(tmp_path):
    config(tmp_path, "llama-3-70b")
    given = ("--model", tmp_path, "--gpu", "H100", "--tp", 4)
    assert "nothing was measured" in run(*given).stdout
    assert json.loads(run(*given, "--format", "json").stdout)["hardware"] == "H100 SXM"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "The weights take 131 GiB"),
        (("--tp", 2, "--concurrency", 500), "at most 81 requests"),
        (("--tp", 3), "64 heads"),
        (("--gpu", "H1000"), "h100-sxm"),
        (("--weights", "small"), "not a precision"),
        (("--hardware", "absent.toml"), "absent.toml"),
        (("--model", __file__), "not a model's config"),
    ],
)
def test_what_cannot_run_is_refused(tmp_path, arguments, cause):
    result = run("--model", config(tmp_path, "llama-3-70b"), "--gpu", "H100", *arguments)
    assert result.exit_code == 2 and cause in result.stderr


def test_a_log_gives_the_workload_and_says_what_is_missing(tmp_path):
    written(tmp_path, "log", log(4, 0, 40.0))
    assert [need.missing for need in cost_ledger(focused(tmp_path))[1]] == [
        "the model's shape",
        "the GPU's peaks",
    ]
    lines = log(4, 0, 40.0).splitlines(keepends=True)
    written(tmp_path, "log", "".join([*lines[:2], ON_AN_H100, *lines[2:]]))
    config(tmp_path, "qwen2.5-0.5b")
    ledger, _ = cost_ledger(focused(tmp_path))
    assert {each.name: each.value for each in ledger.inputs}.items() >= {"batch": 4, "context": 100}.items()
    assert ledger.term("user_latency", "each_token").measured_ns.value == 80e6
    assert ledger.term("start_up", "model_loading").measured_ns.value == 3e9


def test_a_real_step_is_between_its_floor_and_twice_its_estimate(corpus, tmp_path):
    trace = corpus / "kineto" / "vllm-rtx3090-run-b.pt.trace.json.gz"
    graph = focused(trace, config(tmp_path, "gpt-oss-20b"))
    decode = cost_ledger(graph)[0].sections[0]
    measured = decode.total.measured_ns.value
    assert decode.total.floor_ns < measured < 2 * decode.total.estimate_ns
    assert sum(term.measured_ns.value for term in decode.terms if term.measured_ns) == measured
    assert headline(graph).steady_tokens_per_gpu_s == approx(4e9 / measured)

    wrong, _ = cost_ledger(focused(trace, config(tmp_path, "llama-3-8b")))
    assert "below the floor: decode step" in wrong.notes[0]


def test_the_headline_of_two_replicas(tmp_path):
    written(tmp_path, "a.log", log(2, 0, 5.0))
    written(tmp_path, "b.log", log(2, 0, 6.0, lines=5).replace("50.0 tokens", "30.0 tokens"))
    found = headline(focused(tmp_path))
    assert (found.gpus, found.steady_tokens_per_gpu_s, found.cache.tokens) == (2, 40, 2000)
    assert found.whole_run_tokens_per_s.value == approx((50 * 100 + 30 * 50) / 100)
    assert [each.missing for each in found.missing] == ["time to first token"]
    assert dict(headline_rows(found, False))["Tokens/s a GPU"].startswith("40 steady")


def test_a_benchmark_alone_gives_no_figure_for_a_gpu(corpus):
    found = headline(focused(corpus / "bench" / "vllm-a40-tp2-rep1.json"))
    assert found.whole_run_tokens_per_s.value == approx(955, abs=1)
    assert found.whole_run_tokens_per_gpu_s is None
    assert "the number of GPUs" in [each.missing for each in found.missing]
