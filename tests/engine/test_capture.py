"""The real engines, made to preempt: the client, the recorder, /metrics and the trace must agree."""

import os
import subprocess
import sys

import pytest

import horus_rules
from fixtures.real_engine import CPU_ENGINE, TIMEOUT_S, install
from horus_rules.lab.capture.ports import free_port
from tests.traces import asking

pytestmark = pytest.mark.engine

REQUESTS, PROMPT, OUTPUT = 8, 25, 20
PREEMPTING = {
    # Twelve blocks hold eight prompts, but not their answers too.
    "vllm": ({}, "--max-model-len 256 --num-gpu-blocks-override 12 --max-num-seqs 16"),
    "sglang": (
        {"SGLANG_TEST_RETRACT": "1", "SGLANG_TEST_RETRACT_INTERVAL": "7"},
        "--max-running-requests 16",
    ),
}


@pytest.fixture(scope="module", params=PREEMPTING)
def folder(request, tmp_path_factory):
    engine, folder = request.param, tmp_path_factory.mktemp(request.param) / request.param
    install(engine)
    port = free_port()
    environment, flags = PREEMPTING[engine]
    load = f"--requests {REQUESTS} --concurrency {REQUESTS} --input-tokens {PROMPT} --output-tokens {OUTPUT}"
    options = f"--engine {engine} --address 127.0.0.1:{port} {load} --warm-up 2 --profile-seconds 10"
    server = [CPU_ENGINE, "serve", engine, str(port), *flags.split()]
    command = [sys.executable, "-m", "horus_rules", "capture", "-o", folder, *options.split(), "--", *server]
    subprocess.run(command, env=os.environ | environment, check=True, timeout=TIMEOUT_S)
    return folder


@pytest.fixture(scope="module")
def ask(folder):
    return asking(folder, window="auto")


def test_the_report(folder):
    report = horus_rules.check(folder)
    assert report.run.engine == folder.name and "SmolLM2" in report.run.model and report.run.kv_tokens
    assert report.hosts[0].steps.decode > 0
    assert not [warning for warning in report.warnings if "Skipped" in warning or "matched" in warning]


def test_token_counts_agree(ask):
    for name, counted, each in (("prompt", "input", PROMPT), ("generated", "output", OUTPUT)):
        recorded = "prompt" if name == "prompt" else "output"
        assert (
            ask(
                f"""[sum(b.{counted}_tokens for b in benchmarks), sum(r.{recorded}_tokens for r in requests),
                 sum(figure(s, "{name}_tokens") for s in servers)]"""
            )
            == [REQUESTS * each] * 3
        )


def test_preemptions_agree_with_the_engines_counter(ask):
    (counter,) = ask('[figure(s, "preemptions") for s in servers]')
    assert ask('count(a for a in kv_allocations if a.action == "preempt")') == counter > 0


def test_one_query_goes_from_a_step_to_its_operators_requests_allocations_and_flags(ask):
    joined = """[s.index for s in steps
                 if any(op.kind == "operator" for op in s.spans)
                 and count(r for r in s.requests if r.prompt_tokens == 25) == s.running
                 and any(a.action == "allocate" and a.request in s.requests for a in s.kv_allocations)
                 and any(f.number == 16 and count(f.declares) > 0 for f in s.flags
                         if f.name in ["max_num_seqs", "max_running_requests"])]"""
    assert ask(joined)
    assert ask("all(s.batch is not None for s in steps)")
