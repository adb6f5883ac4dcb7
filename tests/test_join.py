"""From a kernel to its step, requests, KV allocations, flags and source, on synthetic GPU traces."""

import shutil

import pytest

import horus_rules
from fixtures.synthetic import Fault, Scenario, simulate, write_kineto, write_nsight, write_recording
from tests.conftest import ROOT
from tests.traces import DECODE, NO_RULES, Trace, asking, findings

ENGINE = {
    "__init__.py": "",
    "config/scheduler.py": "class SchedulerConfig:\n    max_num_seqs: int = 128\n",
    "engine/arg_utils.py": (
        "class EngineArgs:\n    max_num_seqs: int = 128\n"
        "    def add_cli_args(parser):\n        parser.add_argument('--max-num-seqs', default=128)\n"
        "    def check(self):\n        if self.max_num_seqs > 512:\n            self.max_num_seqs = 512\n"
    ),
    "sample.py": (
        "import triton\n@triton.jit\ndef _gumbel_sample_kernel(x): pass\n"
        "def sample(x):\n    _gumbel_sample_kernel[(1,)](x)\n"
    ),
}


@pytest.mark.parametrize(
    ("engine", "ranks", "annotated"), [("vllm", 1, True), ("vllm", 2, False), ("sglang", 2, True)]
)
def test_one_query_goes_from_a_kernel_to_its_allocations_and_flags(tmp_path, engine, ranks, annotated):
    run = simulate(Scenario(engine=engine, ranks=ranks, annotated=annotated, layers=4))
    write_kineto(run, tmp_path) if annotated else write_nsight(run, tmp_path / "trace.sqlite", dated=True)
    write_recording(run, tmp_path)
    ask = asking(tmp_path)

    assert ask("count(steps)") == ranks * ask("count(batches)") == ranks * sum(run.steps.values())
    assert ask("all(s.batch.step.index == s.index and count(s.requests) == s.running for s in steps)")
    assert (
        ask('count(s for s in steps if s.phase == "mixed")') == ranks * run.steps["mixed"]
    )  # also with no ranges
    joined = ask(
        """[sum(a.tokens for a in k.step.kv_allocations if a.action == "allocate") - k.step.tokens
            for k in kernels if k.op == "pick" and k.step.index == 0
            for f in k.step.flags if f.name in ["max_num_seqs", "max_running_requests"]
            if f.number == 256]"""
    )
    assert len(joined) == ranks and all(
        0 <= spare < 16 * ask("max(s.running for s in steps)") for spare in joined
    )


def test_the_recorders_collections_explain_gaps(tmp_path):
    run = simulate(Scenario(fault=Fault.GC_PAUSES))
    (trace,) = write_kineto(run, tmp_path)
    trace.write_text(trace.read_text().replace("Python GC", "something else"))
    assert list(findings(horus_rules.check(trace))) == ["host_stalls"]
    found = findings(horus_rules.check(trace, *write_recording(run, tmp_path)))
    assert list(found) == ["interpreter_pauses"]
    assert found["interpreter_pauses"].bound == pytest.approx(run.cost, abs=0.01)


def test_a_recording_of_another_run_is_not_joined(tmp_path):
    trace = Trace()
    trace.step(1000, DECODE)
    write_recording(simulate(Scenario(decode_steps=8, layers=2)), tmp_path)
    trace.write(tmp_path / "t.json")
    assert asking(tmp_path)("count(s.batch for s in steps)") == 0
    assert any(
        "could not be matched" in warning
        for warning in horus_rules.check(tmp_path, settings=NO_RULES).warnings
    )


def test_the_source_gives_defaults_rewrites_and_launch_sites(tmp_path):
    for name, text in ENGINE.items():
        (path := tmp_path / "vllm" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    trace = Trace()
    trace.step(1000, DECODE)
    recorded = write_recording(simulate(Scenario(decode_steps=8, layers=2)), tmp_path / "run")
    ask = asking(trace.write(tmp_path / "t.json"), *recorded, engine_source=tmp_path / "vllm")
    assert ask('[flag("max_num_seqs").declared, flag("max_num_seqs").effective]') == ["128", "256"]
    assert ask('[site.line for site in flag("max_num_seqs").rewrites]') == [7]
    assert ask("[k.source.file for k in kernels]") == ["sample.py"]
    assert ask('["on" if flag(name).effective else "off" for name in ["max_num_seqs", "unheard_of"]]') == [
        "on",
        "off",
    ]


@pytest.mark.parametrize("name", ["vllm", "sglang", "sglang-nsys"])
def test_a_real_capture_reads_anywhere_and_agrees_with_itself(tmp_path, name):
    moved = shutil.copytree(ROOT / "fixtures/captures" / name, tmp_path / "moved here")
    ask = asking(moved, window="auto")
    generated = """[sum(r.output_tokens for r in requests), sum(b.output_tokens for b in benchmarks),
                    sum(figure(s, "generated_tokens") for s in servers)]"""
    assert ask(generated) == [48, 48, 48]  # without the warm-up's
    assert ask(
        "count(steps) > 0 and all(count(s.requests) == s.running and count(s.flags) > 0 for s in steps)"
    )
    assert ask("all(sum(t.tokens for t in s.batch.turns) == s.tokens for s in steps)")
    report = horus_rules.check(moved)
    assert (report.run.engine, report.findings, len(report.servers)) == (name.partition("-")[0], [], 1)
    assert not [warning for warning in report.warnings if "Skipped" in warning]
