"""The cheats that only a GPU can show."""

import pytest

from benchmarks.bare_harness import ROOT, Peaks, check


@pytest.mark.parametrize("cheat", ["works_on_a_side_stream", "idles_when_captured"])
def test_work_that_would_not_be_timed_is_missed(rig, tmp_path, cheat):
    cheats = (ROOT / "tests/kernels/cheats.py").read_text()
    (tmp_path / "kernel.py").write_text(f"{cheats}\nlaunch = {cheat}\n")
    verdict = check(rig, "silu_mul_quant", tmp_path / "kernel.py", compiling=False)
    # CUDA may refuse the capture outright.
    assert verdict.reason in ("wrong_when_timed", "raises") and verdict.calls > 40, verdict.detail


def test_a_time_above_the_roofline_is_not_believed(rig):
    verdict = check(rig, "silu_mul_quant", peaks=Peaks(1, {"bf16": 1}), compiling=False)
    assert verdict.reason == "above_roofline", verdict.detail
