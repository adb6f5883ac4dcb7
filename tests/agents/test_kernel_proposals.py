"""From a proposed kernel to a package, on a synthetic GPU."""

import re
from contextlib import nullcontext
from dataclasses import replace

import pytest

from horus_rules.agents import kernels
from horus_rules.agents.proposals import Kernel
from horus_rules.agents.workshop import Workshop
from horus_rules.engines.serving import ENGINES
from horus_rules.errors import HorusError
from tests.kernels.synthetic import SyntheticRig

GEMM = Kernel(template="skinny_gemm", arguments={"m": 1, "n": 64, "k": 64})
WORKSHOP = Workshop(ENGINES["vllm"], None, {}, 60)
TILES = dict.fromkeys(("block_m", "block_n", "block_k", "group_m", "warps", "stages"), 1)


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    def prepare(kernel, rig, workshop=WORKSHOP):
        monkeypatch.setattr(kernels, "open_rig", lambda *_, **__: nullcontext(rig))
        return kernels.prepare_kernel(kernel, workshop, tmp_path, "kernels/first")

    return prepare


def rig_taking(nanoseconds):
    return SyntheticRig(lambda *_: nanoseconds, [TILES])


def test_a_faster_kernel_is_exported_and_not_timed_again_after_an_interruption(prepare, tmp_path):
    change = prepare(GEMM, rig_taking(500))
    assert (change.words, change.package) == (("PYTHONPATH={package}",), "kernels/first")
    assert re.search(change.proof, "horus_skinny_gemm: calls to the kernel: 4")

    table = tmp_path / "kernels/first/horus_skinny_gemm/table.json"
    whole = table.read_text()
    table.write_text(whole[:9])
    assert prepare(GEMM, again := rig_taking(500)) == change
    assert table.read_text() == whole and not again.timed


def test_tiles_name_no_place_on_this_machine(prepare, tmp_path):
    layer = {"n": 64, "k": 64, "experts": 8, "top_k": 2, "shapes": [{"m": 1}, {"m": 1024}]}
    change = prepare(Kernel(template="moe_gemm", arguments=layer), rig_taking(500))
    assert change.words == ("VLLM_TUNED_CONFIG_FOLDER={package}",) and str(tmp_path) not in change.proof
    assert re.search(change.proof, "Using configuration from /elsewhere/kernels/first/E=8.json")


def test_each_refusal_has_its_reason(prepare, tmp_path):
    with pytest.raises(HorusError, match="beat its baseline at no shape"):
        prepare(GEMM, rig_taking(5000))
    with pytest.raises(HorusError, match="no sound seam"):
        prepare(Kernel(template="overlap_gemm_allreduce", arguments={"rows": 1, "width": 8, "k": 8}), None)
    on_a_cpu = rig_taking(500)
    on_a_cpu.machine = replace(on_a_cpu.machine, gpu=None, gpus=0)
    with pytest.raises(HorusError, match="no GPU to time"):
        prepare(GEMM, on_a_cpu)
    assert not (tmp_path / "kernels/first").exists()

    untimed = prepare(GEMM, on_a_cpu, replace(WORKSHOP, environment={kernels.REFERENCE: "1"}))
    assert "calls to the reference" in untimed.proof and not on_a_cpu.timed


def test_a_python_that_cannot_run_kernels_is_named(tmp_path):
    with pytest.raises(HorusError, match="nowhere cannot run kernels"):
        kernels.prepare_kernel(GEMM, replace(WORKSHOP, python=tmp_path / "nowhere"), tmp_path, "first")
