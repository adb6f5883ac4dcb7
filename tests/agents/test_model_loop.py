"""A scripted model's patches and kernels, through the real loop to a decision."""

import sys
from pathlib import Path

import pytest

from fixtures.real_engine import ENGINES
from fixtures.scripted_model import RIGHT_KERNEL, WRONG_KERNEL, once, proposing
from horus_rules import agents, api
from horus_rules.lab.capture import drive, run
from horus_rules.lab.kernels.harness import checker
from horus_rules.lab.verify import trial
from horus_rules.lab.verify.notebook import Notebook
from horus_rules.lab.verify.records import Run
from tests.agents.talks import FINDING, report, transcript_of, write_package
from tests.agents.world import Deployment
from tests.verify.pilots import left_running, write_pilot

MODEL = 'import os\nREPLY_S, FAULT = 0, None\nprint("It sees", os.environ.get("OUR_API_KEY", "no key"))\n'


def outcomes(campaign):
    return {attempt.proposal.name: attempt.outcome for attempt in campaign.attempts}


def with_fault(title, fault):
    """The fake engine's faults stand for what a patch does to the answers."""
    return proposing("patch", "slow", title, edits=[{"file": "model.py", "old": "None", "new": repr(fault)}])


@pytest.fixture
def package(monkeypatch, tmp_path):
    """Real processes of the fake engine. A fault doubles its made-up speed, so nothing is timed."""
    package, measure, found = write_package(tmp_path / "site"), trial.Trial._level, report()
    (package / "model.py").write_text(MODEL)

    async def by_the_fault(self, *arguments):
        rate = (100 if self.run.served.effective["fault"] == "none" else 200) + self.run.number / 100
        figures = {"whole_run": rate, "steady": None, "warnings": []}
        return (await measure(self, *arguments)).model_copy(update=figures)

    monkeypatch.setattr(trial.Trial, "_level", by_the_fault)
    monkeypatch.setattr(api, "check", lambda *_, **__: found.model_copy(update={"findings": [FINDING]}))
    for module in (drive, run, trial):
        monkeypatch.setattr(module, "SETTLE_S", 0.01)
    monkeypatch.setitem(sys.modules, "pynvml", None)
    variables = {"PYTHONPATH": package.parent, "FAKE_PACKAGE": 1, "OUR_API_KEY": "not-for-a-model"}
    for name, value in (variables | {"HORUS_LOCKS": tmp_path, "CUDA_VISIBLE_DEVICES": ""}).items():
        monkeypatch.setenv(name, str(value))
    return package


def test_a_patch_that_changes_answers_is_rejected_and_a_harmless_one_kept(package):
    pilot = write_pilot(agent='model = "scripted"', budget="candidates = 2\npairs = 3")
    model = once(with_fault("changes answers", "worse"), with_fault("harmless", "rounding"))

    campaign = agents.optimize(pilot, model=model)
    assert set(outcomes(campaign).values()) == {"not allowed"} and campaign.starts == 1

    shown = []
    campaign = agents.optimize(pilot, approve=lambda title, code: not shown.append(code), model=model)
    assert outcomes(campaign) == {"changes answers": "rejected", "harmless": "kept"}
    assert "answers are worse" in campaign.attempt(1).reason and campaign.kept == [2]
    assert "+REPLY_S, FAULT = 0, 'rounding'" in shown[1] == campaign.attempt(2).diff
    assert (package / "model.py").read_text() == MODEL and not left_running()

    notebook = Notebook(Path("horus-notebook.sqlite"))
    entry = notebook.entry(campaign.final)
    assert entry.verdict.effect.shown
    assert all(
        "It sees no key" in str(notebook.files(entry.id, each.number)) for each in notebook.runs(entry.id)
    )


@pytest.mark.kernels
def test_a_wrong_kernel_is_rejected_and_a_right_one_kept(monkeypatch):
    monkeypatch.setenv("HORUS_KERNELS_REFERENCE", "1")
    monkeypatch.setattr(Run, "with_log", lambda run, *_: run)  # the runs are made up, and have no log
    monkeypatch.setattr(checker, "_LATE_CALLS", 2)
    world = Deployment(
        monkeypatch,
        speed=lambda flags: 200 if "PYTHONPATH" in flags else 100,
        findings=lambda flags: [] if "PYTHONPATH" in flags else [FINDING],
        odd=lambda flags: {"logged": "PYTHONPATH" in flags},
        optimize=f'kernel-python = "{ENGINES}/kernels/venv/bin/python"',
        agent='model = "scripted"\nrun-code = true',
    )
    kernel = {"template": "skinny_gemm", "shapes": [{"m": 1, "n": 96, "k": 64}]}
    campaign = world.optimize(
        model=once(
            proposing("kernel", "slow", "checked", **kernel, source=WRONG_KERNEL),
            proposing("kernel", "slow", "unchecked", **kernel, source=WRONG_KERNEL, check=False),
            proposing("kernel", "slow", "revised", **kernel, source=RIGHT_KERNEL, check=False),
        )
    )

    folder, talk = Path("horus-optimize"), campaign.consultations[0]
    feedback = next(each["text"] for each in transcript_of(folder, talk) if each.get("failed"))
    assert "rejected the kernel (wrong)" in feedback and "out of tolerance" in talk.refused[0]
    assert outcomes(campaign) == {"unchecked": "unusable", "revised": "kept"}
    assert "rejected the kernel (wrong)" in campaign.attempt(1).reason and not campaign.attempt(1).experiment
    change = campaign.attempt(2).change
    assert (folder / change.package / "horus_skinny_gemm/candidate.py").read_text() == RIGHT_KERNEL
    assert change.proof == "horus_skinny_gemm: calls to the reference: [1-9]"
