"""Notebooks that several pilots share, results that need a caution, and bundles that were edited."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from horus_rules.deliver import check_bundle, plan_reproduction, read_bundle
from horus_rules.deliver.packer import Packer
from horus_rules.deliver.sources import sources_of
from horus_rules.deliver.sums import sha256, write_sums
from horus_rules.deliver.terminal import reproduction_blocks
from horus_rules.deliver.write import _inputs
from horus_rules.errors import InputError
from horus_rules.lab.verify.notebook import Notebook
from horus_rules.lab.verify.pilot import read_pilot
from horus_rules.render.layout import Code
from tests.deliver.conftest import PROMPT
from tests.deliver.test_bundle import copy_of, edit, first_page


@pytest.fixture(scope="module")
def whole(played):
    return read_bundle(played.bundle)


def with_entry(bundle, number, like=6, verdict={}, design={}, **fields):  # noqa: B006
    evidence = bundle.experiments[like]
    entry = evidence.entry
    parts = {
        "verdict": entry.verdict.model_copy(update=verdict),
        "design": entry.design.model_copy(update=design),
    }
    changed = evidence.model_copy(
        update={"entry": entry.model_copy(update={"id": number, **parts, **fields})}
    )
    runs = bundle.runs | {number: bundle.runs[like]}
    return replace(bundle, experiments=bundle.experiments | {number: changed}, runs=runs)


def test_a_pilot_takes_only_its_own_from_a_shared_notebook(played, tmp_path):
    pilot = copy_of(played, tmp_path)
    other, renamed = (Path(shutil.copy(pilot, pilot.with_name(name))) for name in ("other.toml", "new.toml"))
    edit(other, "serve model", "serve another")
    with pytest.raises(InputError, match=r"no experiment of its own.*\(pilot\.toml\)"):
        sources_of(read_pilot(other))

    notebook = Notebook(pilot.with_name("horus-notebook.sqlite"))
    step = notebook.entry(6)
    design = step.design.model_copy(update={"campaign": None})
    notebook.add(**dict(step) | {"id": 7, "pilot": str(other), "design": design})
    found = [sources_of(read_pilot(each)) for each in (pilot, renamed, other)]
    assert [(bool(each.campaign), len(each.entries), each.others) for each in found] == [
        (True, 6, 1),
        (True, 6, 1),
        (False, 1, 6),
    ]


def test_the_finals_own_prompts_are_known_and_so_is_a_changed_workload(played, whole, tmp_path):
    pilot, late = copy_of(played, tmp_path), "The third prompt is about a capybara in a canoe."
    edit(pilot, 'file = "load.jsonl"', 'file = "load.jsonl"\nrequests = 1')
    with (load := pilot.with_name("load.jsonl")).open("a") as file:
        file.write(json.dumps({"prompt": late}))
    sources = sources_of(read_pilot(pilot))
    scrubber, design = sources.scrubber(prompts=False), sources.entries[5].design
    assert scrubber.quotes_a_prompt(late)
    assert "zygomatic" not in scrubber.record(design.model_copy(update={"name": PROMPT})).name

    design = design.model_copy(update={"workloads": [design.workloads[0] | {"file": str(load)}]})
    sources = replace(sources, entries=[sources.entries[5].model_copy(update={"design": design})])
    packer = Packer(tmp_path, scrubber, sources.masker(), False)
    assert _inputs(packer, sources, whole.manifest.result)[0].sha256 == sha256(played.folder / "load.jsonl")
    assert packer.cautions == ["The `workload.file` has changed since it was measured."]


def test_a_package_keeps_the_name_that_its_proof_looks_for(played, whole):
    assert whole.campaign.attempt(3).change.package == played.campaign.attempt(3).change.package


def test_the_first_page_owns_up_to_a_dropped_change_an_earlier_try_and_fewer_gpus(whole):
    arms = whole.final.verdict.arms
    fewer = arms | {"control": arms["control"].model_copy(update={"gpus": 4})}
    bundle = with_entry(with_entry(whole, 7, verdict={"result": "failed"}), 6, verdict={"arms": fewer})
    page = first_page(replace(bundle, campaign=whole.campaign.model_copy(update={"kept": [5]})))
    assert "the baseline's throughput for each GPU, with" in page and "1 dropped, 1 kept" in page
    assert "also measured against this baseline and load in experiment 7 (failed)" in page


def test_the_first_page_marks_open_figures_and_gains_against_other_baselines(whole):
    assert "steady (not confirmed)**" in first_page(with_entry(whole, 6, verdict={"result": "open"}))
    assert "leaves out 2 gains with another baseline" in first_page(replace(whole, campaign=None))


def test_a_borrowed_screen_says_so(played):
    assert "screen, made in experiment 2 |" in (played.bundle / "report.md").read_text()


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("campaign.json", lambda it: it.update(kept=[99]), "an attempt that it does not have"),
        ("campaign.json", lambda it: it["attempts"][2]["change"].update(package="../x"), "not a package"),
        ("experiments/6/experiment.json", lambda it: it["entry"]["design"]["commands"].clear(), "lacks a"),
        ("bundle.json", lambda it: it["inputs"][0].update(key="server.command"), "inputs.0.key"),
    ],
)
def test_an_edited_record_is_told(moved, name, change, cause):
    change(record := json.loads((moved / name).read_text()))
    (moved / name).write_text(json.dumps(record))
    write_sums(moved)
    assert cause in check_bundle(moved).problems[0]
    with pytest.raises(InputError, match=cause):
        plan_reproduction(moved)


def test_no_link_is_followed(moved, tmp_path):
    (moved / "captures/elsewhere").symlink_to(tmp_path / "other")
    with pytest.raises(InputError, match="holds no link"):
        plan_reproduction(moved)


def test_the_plan_shows_the_commands_that_would_run(moved):
    manifest = json.loads((moved / "bundle.json").read_text())
    manifest["terms"] = {"server": {"command": "another program"}}
    (moved / "bundle.json").write_text(json.dumps(manifest))
    edit(moved / "experiments/6/experiment.json", '"serve",', '"serve", "--note=token=seen", "a://***@b",')
    write_sums(moved)
    (moved / ".DS_Store").touch()
    plan = plan_reproduction(moved, replace={"a://***@b": "a://wombat@b"})
    shown = next(block.text for block in reproduction_blocks(plan) if isinstance(block, Code))
    assert "another program" not in plan.pilot and "wombat" in plan.pilot
    assert "token=seen" in shown and "wombat" not in shown
