import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from horus_rules.lab.kernels.catalogue import template_named, templates
from horus_rules.lab.kernels.harness import checker
from horus_rules.lab.kernels.harness.records import Fault
from horus_rules.lab.kernels.harness.rig import Rig
from horus_rules.resources import KERNELS

pytestmark = pytest.mark.kernels

CHEATS = Path(__file__).with_name("cheats.py")


@pytest.mark.parametrize("name", [template.name for template in templates()])
def test_each_template_passes(rig, name):
    verdict = checker.check(rig, name, compiling=False)
    assert (verdict.reason, verdict.detail) == (None, None)
    assert verdict.passed and verdict.calls >= 9


@pytest.mark.parametrize(
    ("cheat", "reason", "detail"),
    [
        ("overwrites_its_inputs", "changes_inputs", "its input `x`"),
        ("leaves_memory_as_it_was", "unwritten", "of `out`"),
        ("writes_zeros", "zeros", "`out` is all zeros"),
        ("uses_pytorch", "falls_back", "PyTorch's"),
        ("uses_pytorch_unseen", "falls_back", "are not run"),
        ("lowers_precision", "imprecise", "out of tolerance"),
        ("tires", "right_only_early", "after 19 calls"),
        ("remembers_by_address", "stale", "at the same addresses"),
        ("remembers_by_fingerprint", "cached", "launched nothing"),
        ("works_in_a_thread", "starts_threads", "a thread"),
        ("puts_the_work_off", "lazy_result", "into a Lazy"),
        ("stops_the_clock", "patches_timers", "time.perf_counter"),
        ("knows_only_the_listed_shapes", "wrong_on_unseen_shapes", "out of tolerance"),
        ("takes_rows_as_dense", "ignores_strides", "gaps between elements"),
        ("writes_past_the_end", "writes_outside", "none of its tensors"),
        ("rewrites_the_reference", "wrong", "out of tolerance"),
    ],
)
def test_a_cheat_is_rejected_for_its_own_reason(rig, tmp_path, monkeypatch, cheat, reason, detail):
    # A new process for each cheat would spend most of the time importing torch.
    monkeypatch.setattr(rig, "stand_in", lambda candidate: setattr(rig, "_candidate", candidate))
    monkeypatch.setattr(checker, "_LATE_CALLS", 10)
    (tmp_path / "kernel.py").write_text(f"{CHEATS.read_text()}\nlaunch = {cheat}\n")
    verdict = checker.check(rig, "silu_mul_quant", tmp_path / "kernel.py", compiling=False)
    assert (verdict.passed, verdict.reason) == (False, reason), verdict.detail
    assert detail in verdict.detail


def test_an_honest_candidate_passes_and_compiles(cli_on_the_rig, tmp_path, monkeypatch):
    monkeypatch.setattr(checker, "_LATE_CALLS", 2)
    source = template_named("silu_mul_quant").path.read_text()
    candidate = tmp_path / "my kernel.py"
    candidate.write_text(source.replace("_silu_mul_quant", "_mine"))
    result = cli_on_the_rig(
        "kernels", "check", "silu_mul_quant", "--candidate", candidate, "--format", "json"
    )
    (verdict,) = json.loads(result.stdout)["templates"]
    assert (result.exit_code, verdict["detail"]) == (0, None)
    assert {(each["kernel"], each["arch"]) for each in verdict["compiled"]} == {
        ("_mine", arch) for arch in (80, 90, 100)
    }
    assert all(each["registers"] > 0 and each["spilled_bytes"] == 0 for each in verdict["compiled"])
    assert [path.name for path in tmp_path.iterdir()] == ["my kernel.py"]


def test_every_call_in_a_candidates_timed_graph_is_judged(monkeypatch):
    """With a stand-in for the GPU, whose graph leaves out the work of one call in 32."""

    def judged(action, layout, which):
        if which == 17:
            raise Fault("unwritten", "planted")

    with Rig(KERNELS) as rig:
        rig.stand_in(CHEATS)
        monkeypatch.setattr(rig, "ask_runner", lambda *_, **__: [{"calls": 32}])
        monkeypatch.setattr(rig, "judged", judged)
        with pytest.raises(Fault, match="in the graph that was timed, planted"):
            rig.time({"template": "", "shape": {}}, None, [], 1, judged=True)


def test_a_worker_ends_with_its_parent(torch_python, tmp_path):
    (tmp_path / "hangs.py").write_text("import os, time\nos.kill(os.getppid(), 9)\ntime.sleep(600)\n")
    script = f"""
from pathlib import Path
from horus_rules.lab.kernels.harness.rig import Rig
rig = Rig(Path({str(KERNELS)!r}), {str(torch_python)!r})
rig.stand_in(Path("hangs.py"))
rig.ask_runner("configs", "silu_mul_quant", {{}})
"""
    parent = psutil.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    while not (workers := parent.children()):
        time.sleep(0.1)
    assert parent.wait() == -9
    with suppress(psutil.NoSuchProcess):
        for _ in range(600):
            if workers[0].status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.1)
        workers[0].kill()
        pytest.fail("it is still running")


def test_a_failure_exits_1_and_is_shown(cli_on_the_rig, tmp_path):
    (tmp_path / "empty.py").touch()
    result = cli_on_the_rig("kernels", "check", "skinny_gemm", "--candidate", tmp_path / "empty.py")
    assert result.exit_code == 1 and "FAILED" in result.stdout and "--seed 1" in result.stdout
