import gzip
import json
import re
import shutil
import subprocess
import tarfile
import tomllib
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

from horus_rules import deliver
from horus_rules.agents.campaign import read_campaign
from horus_rules.deliver import check_bundle, read_bundle, write, write_bundle
from horus_rules.deliver.log_lines import LEFT_OUT
from horus_rules.deliver.pages import reports
from horus_rules.deliver.quotes import Quotes
from horus_rules.deliver.scrubber import Scrubber
from horus_rules.deliver.sums import files_in, write_sums
from horus_rules.errors import InputError
from horus_rules.lab.overlay import proof_of
from horus_rules.lab.verify.notebook import Notebook
from horus_rules.masking import Masker
from tests.agents.world import Deployment
from tests.conftest import ROOT
from tests.deliver.campaigns import CALLS, EDIT, engine_package, with_raw_data
from tests.deliver.conftest import PRIVATE, SECRETS


def first_page(bundle):
    text = (bundle / "report.md").read_text() if isinstance(bundle, Path) else reports(bundle)["report.md"]
    return text.partition("\n## The launch command")[0]


def found_in(folder, words):
    contents = {name: (folder / name).read_bytes() for name in files_in(folder)}
    plain = {name: gzip.decompress(raw) if raw[:2] == b"\x1f\x8b" else raw for name, raw in contents.items()}
    return {(name, word) for name, raw in plain.items() for word in words if word.encode() in raw}


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def copy_of(played, tmp_path, **changes):
    """The campaign's folder, with its record changed."""
    folder = shutil.copytree(
        played.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("horus-bundle-*")
    )
    read_campaign(folder / "horus-optimize").model_copy(update=changes).write(folder / "horus-optimize")
    return folder / "pilot.toml"


def test_the_first_page_answers_five_questions_from_the_final_experiment(played):
    page = first_page(played.bundle)
    assert page.startswith("# 3.00× the baseline's throughput")  # noqa: RUF001
    assert "**3,000 whole-run, 3,000 steady**" in page and "| Whole-run | 1,000 | 3,000 | x3.000 (" in page
    assert "--max-num-seqs 1 --api-key '***'" in page
    assert "**All 2 checks passed, in a small gate**" in page and "no long context; no questions" in page
    assert "**Yes, both**" in page and "| First token, p90 | 2 ms | 667 us | 500 ms |" in page
    assert "**Yes: 16,000 tokens, 3 times each**" in page
    assert "5 attempts (2 kept, 1 failed, 1 not allowed, 1 screened out)" in page and "Caution" not in page


def test_it_holds_every_attempt_and_a_patch_that_applies(played, tmp_path):
    text, bundle = (played.bundle / "report.md").read_text(), read_bundle(played.bundle)
    assert "| not allowed | `frozen` is frozen by the pilot file. No server ran it. |" in text
    assert "Likely cause: ValueError" in text and "(screened out)" in text and "### 1. small" in text
    assert all(f"### Experiment {number}" in text for number in range(1, 7))
    assert all((played.bundle / link).exists() for link in re.findall(r"\]\(\./(.*?)\)", text))
    assert files_in(played.bundle / bundle.manifest.kernels[3]) == ["README.md", "kernel.py"]
    assert (played.bundle / bundle.manifest.kernels[3] / "kernel.py").read_text() == "key = 1\n"

    package, patch = engine_package(tmp_path), played.bundle / bundle.manifest.patches[4]
    assert patch.read_text().startswith("Against vllm 1.0")
    subprocess.run(["git", "apply", patch], cwd=tmp_path, check=True)
    assert (package / "model.py").read_text().startswith(f"{EDIT.new}\n")


def test_no_secret_and_no_prompt_gets_in(played):
    planted = [*SECRETS.values(), *PRIVATE]
    assert {word for _, word in found_in(played.folder, planted)} == set(planted)
    assert found_in(played.bundle, planted) == set()
    log = (played.bundle / "experiments/3/candidate/4/server.log").read_text()
    assert all(line in log for line in ("Loading the model.", "Avg prompt throughput", proof_of([EDIT])))
    assert f"ValueError: {LEFT_OUT}" in log and found_in(played.bundle / "experiments/2", [CALLS])
    assert json.loads((played.bundle / "transcripts/01-host.jsonl").read_text())["kind"] == "reply"

    probes = [run.probe for runs in read_bundle(played.bundle).runs.values() for run in runs if run.probe]
    rows = [row for probe in probes for row in (*probe.prefill, *probe.decode, *probe.rescored)]
    assert max(row.labels.max() for row in rows) < 4 * 6 and all(int(row.prompt) < 99 for row in rows)


def test_prompts_come_when_asked_for_and_secrets_still_do_not(played):
    assert found_in(played.with_prompts, SECRETS.values()) == set()
    holders = {Path(name).name for name, _ in found_in(played.with_prompts, ["quokka"])}
    assert holders >= {"workload-file-load.jsonl", "server.log", "rank0.trace.json.gz", "nsight.sqlite.gz"}
    assert read_bundle(played.with_prompts).manifest.doubts == []


def test_real_logs_keep_their_figures_and_lose_what_could_be_a_prompt():
    for engine, figures in (("vllm", "Avg prompt throughput"), ("sglang", "Prefill batch")):
        log = (ROOT / f"fixtures/captures/{engine}/server-0/server.log").read_text()
        kept = Scrubber(Masker(), Quotes(), is_private=True).log(f"{log}\nthe reply of a model")
        assert log.partition("Application startup complete")[0] in kept and "of a model" not in kept
        assert all(kept.count(part) == log.count(part) for part in (figures, " HTTP/1.1")) and " HTTP/" in log


def test_hostile_text_stays_text(played):
    def tags_of(page):
        parser, tags = HTMLParser(), set()
        parser.handle_starttag = lambda tag, attributes: tags.update(
            [tag, *(v for k, v in attributes if k == "href")]
        )
        parser.feed(page)
        return tags

    markdown = MarkdownIt("commonmark").enable("table").render((played.bundle / "report.md").read_text())
    for page in ((played.bundle / "report.html").read_text(), markdown):
        assert "&lt;script&gt;alert(1)" in page and "\x1b" not in page and page.count("<h1") == 1
        assert not {"script", "img", "em", "http://localhost:9"} & tags_of(page)


def test_a_moved_bundle_holds(moved, cli):
    result = cli("bundle", "--check", moved)
    assert result.exit_code == 0 and "the raw data gives 6 verdicts as claimed" in " ".join(
        result.stdout.split()
    )
    subprocess.run(["sha256sum", "-c", "--quiet", "SHA256SUMS"], cwd=moved, check=True)


def test_missing_changed_and_extra_files_are_named(moved, cli):
    (moved / "experiments/6/control/1/run.json").unlink()
    (moved / "pilot.toml").write_text("")
    (moved / "notes.txt").write_text("")
    result = cli("bundle", "--check", moved, "--format", "json")
    missing, extra, changed, unread = json.loads(result.stdout)["problems"]
    assert (result.exit_code, changed) == (1, "pilot.toml has changed.")
    assert (
        missing.endswith("run.json is missing.") and "notes.txt is extra" in extra and "No verdict" in unread
    )
    assert "not as it was written" in cli("bundle", "--reproduce", moved, "--dry-run").stderr


def a_timing(run):
    """Of the first wave, which is in no latency that the verdict has."""
    header, first, *rest = (run / "client-1.jsonl").read_text().splitlines()
    timing = json.loads(first)
    timing["gaps"][0] -= 1000
    (run / "client-1.jsonl").write_text("\n".join([header, json.dumps(timing), *rest]))


def a_score(run):
    record = read_bundle(run.parents[3]).runs[6][int(run.name) - 1]
    first, *rest = record.probe.prefill
    worse = first.model_copy(update={"logprobs": (first.values - 1).astype(np.float32).tobytes()})
    probe = record.probe.model_copy(update={"prefill": (worse, *rest)})
    (run / "run.json").write_text(record.model_copy(update={"probe": probe}).model_dump_json())


def the_title_by_another_build(run):
    edit(run.parents[3] / "bundle.json", '"build": "', '"build": "0')
    edit(run.parents[3] / "report.html", "<h1>3.00", "<h1>9.00")


@pytest.mark.parametrize(
    ("forge", "problem"),
    [
        (a_timing, "Experiment 6: the record of experiments/6/candidate/4/client-1.jsonl has `ttft.mean`"),
        (
            lambda run: edit(run / "client-1.jsonl", '"end":10', '"end":11'),
            "its verdict has `result` as kept",
        ),
        (a_score, "its verdict has `result` as kept, and the raw data gives open"),
        (lambda run: edit(run / "server.log", "is loaded", ""), "the raw data gives no effect"),
        (lambda run: edit(run.parents[3] / "report.md", "3,000", "4,000"), "report.md does not say"),
        (the_title_by_another_build, "report.html has 9.00 on its first page"),
    ],
)
def test_a_change_shows_though_the_sums_are_mended(moved, forge, problem):
    forge(moved / "experiments/6/candidate/4")
    write_sums(moved)
    assert problem in check_bundle(moved).problems[0]


def test_it_reproduces_on_another_machine(moved, played, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("HORUS_LOCKS", str(tmp_path))
    before, output = files_in(moved), moved.with_name("moved-reproduced")
    command = ("bundle", "--reproduce", moved, "--replace", f"{played.folder}={tmp_path}")

    lacking = cli(*command, "--dry-run")
    said = " ".join(lacking.stdout.split())
    assert lacking.exit_code == 2 and "name its package with --source" in said
    assert (
        "`workload.file` holds prompts, so it was left out" in said
        and "`WANDB_API_KEY` held a secret" in said
    )

    shutil.copy(played.folder / "load.jsonl", tmp_path)
    edit(
        moved / "bundle.json", '"key": "quality.questions"', '"key": "quality.text"'
    )  # the servers hold no chat
    (tmp_path / "questions.jsonl").write_text(" ".join(map(str, range(999))))
    write_sums(moved)
    command += ("--source", source := engine_package(tmp_path / "venv"))
    assert cli(*command, "--dry-run").exit_code == 0 and not output.exists()

    def is_patched(env):
        model = Path(env.get("PYTHONPATH", "").split(":")[0], "vllm/model.py")
        return model.exists() and model.read_text().startswith(f"{EDIT.new}\n")

    Deployment(monkeypatch, lambda flags: 500 * int(flags["max_num_seqs"]) * (1 + is_patched(flags)), None)
    with_raw_data(monkeypatch, lambda command: proof_of([EDIT]) * is_patched(command.env))
    result = cli(*command)
    said = " ".join(result.stdout.split())
    assert (
        result.exit_code == 0 and "Reproduced The bundle kept, x3.000" in said and "Here kept, x8.00" in said
    )
    assert "The intervals do not overlap" in said
    pilot = tomllib.loads((output / "pilot.toml").read_text())
    assert pilot["targets"]["user-speed"] == 30 and "--api-key" not in pilot["server"]["command"]
    assert files_in(moved) == before and (source / "model.py").read_text().startswith(EDIT.old)


def test_a_models_code_is_not_run_unless_allowed(played, tmp_path):
    bundle = Path(shutil.copytree(played.with_prompts, tmp_path / "bundle"))
    assert deliver.plan_reproduction(bundle).needs == []
    campaign = read_campaign(bundle)
    campaign.attempt(4).proposal = campaign.attempt(4).proposal.model_copy(update={"author": "model"})
    campaign.write(bundle)
    write_sums(bundle)
    with pytest.raises(Exception, match="Read the plan's patches, and add --run-code"):
        deliver.reproduce(deliver.plan_reproduction(bundle))
    assert deliver.plan_reproduction(bundle, run_code=True).needs == []


def test_the_plan_shows_the_patch_that_would_run_and_not_the_one_on_file(played, tmp_path, cli):
    bundle = Path(shutil.copytree(played.with_prompts, tmp_path / "bundle"))
    campaign, other = read_campaign(bundle), EDIT.model_copy(update={"new": "OTHER = 1"})
    campaign.attempt(4).change = campaign.attempt(4).change.model_copy(update={"edits": (other,)})
    campaign.write(bundle)
    write_sums(bundle)
    assert "+OTHER = 1" in cli("bundle", "--reproduce", bundle, "--dry-run").stdout
    assert "OTHER" not in (bundle / "patches/04-fix.diff").read_text()


def test_an_interrupted_campaign_claims_no_ratio_for_the_whole(played, tmp_path):
    bundle = write_bundle(copy_of(played, tmp_path, stopped=None, final=None, experiments=[1, 2, 3, 4]))
    page = first_page(bundle)
    assert page.startswith("# 2 changes kept, but the final command is not confirmed")
    assert "had not finished" in page and "must not be multiplied" in page and not re.search(r"x\d\.\d", page)
    assert "**1,000 whole-run, 1,000 steady (the baseline's)**" in page
    assert deliver.plan_reproduction(bundle).commands["candidate"].words[-1] == "4"


def test_a_campaign_that_kept_nothing_gives_the_baselines_figures(played, tmp_path, cli):
    nothing = {"kept": [], "final": None, "experiments": [1, 2], "attempts": played.campaign.attempts[:3]}
    bundle = write_bundle(copy_of(played, tmp_path, **nothing, rechecks=[]))
    page = first_page(bundle)
    assert (
        page.startswith("# No change was kept")
        and "3 attempts (1 failed, 1 not allowed, 1 screened out)" in page
    )
    assert "steady (the baseline's)**" in page and "from a single start" in page and "Final" not in page
    assert "no result to reproduce" in cli("bundle", "--reproduce", bundle).stderr


def test_the_first_page_owns_up_to_a_missed_target_and_unequal_caches(played):
    bundle = read_bundle(played.bundle)
    evidence = bundle.experiments[6]
    design, arms = evidence.entry.design, evidence.entry.verdict.arms
    targets = design.targets.model_copy(update={"ttft_ns": 1000})
    larger = arms | {"candidate": arms["candidate"].model_copy(update={"kv_tokens": [32_000]})}
    changed = {
        "design": design.model_copy(update={"own_cache": True, "targets": targets}),
        "verdict": evidence.entry.verdict.model_copy(update={"arms": larger}),
    }
    bundle.experiments[6] = evidence.model_copy(update={"entry": evidence.entry.model_copy(update=changed)})
    page = first_page(bundle)
    assert (
        "**No: the final command misses the time to first token**" in page and "The baseline misses" in page
    )
    assert "**No: its size is part of the change. Each ran 3 times**" in page and "16,000 | 32,000" in page


def test_a_real_notebook_of_verify_alone(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    packed = (ROOT / "fixtures/notebooks/version-1/horus-notebook.sqlite.gz").read_bytes()
    Path("horus-notebook.sqlite").write_bytes(notebook := gzip.decompress(packed))
    tables = 'version = 1\n[server]\ncommand = "vllm serve m"\n[baseline]\nname = "ours"\n[quality]\n'
    Path("pilot.toml").write_text(f'{tables}accuracy-margin = "30%"')
    assert cli("bundle", "-o", "out").exit_code == 0
    page = first_page(Path("out"))
    assert (
        "**28.6 whole-run, no steady figure (on a CPU)**" in page
        and "30% of right answers may be lost" in page
    )
    assert "**No targets were set; a user's speed fell by 50%**" in page
    kept, judged = (
        Notebook(Path("horus-notebook.sqlite")).entry(1).verdict,
        read_bundle(Path("out")).final.verdict,
    )
    assert judged.interval == pytest.approx(kept.interval)  # the last digits differ between processors
    assert [(c.outcome, c.summary) for c in judged.gate.checks] == [
        (c.outcome, c.summary) for c in kept.gate.checks
    ]
    assert (
        read_bundle(Path("out")).manifest.doubts == []
        and Path("horus-notebook.sqlite").read_bytes() == notebook
    )


def test_a_real_bundle_of_version_1_still_holds(tmp_path):
    with tarfile.open(ROOT / "fixtures/bundles/version-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    checked, plan = check_bundle(tmp_path / "bundle"), deliver.plan_reproduction(tmp_path / "bundle")
    assert checked.problems == [] and checked.experiments[0].ratio == pytest.approx(3.352, abs=0.001)
    assert "--max-num-seqs 32" in str(plan.commands["candidate"]) and "is not a program here" in plan.needs[0]


def test_it_overwrites_nothing_and_leaves_no_half(played, tmp_path, monkeypatch):
    pilot = played.folder / "pilot.toml"
    assert played.bundle != played.with_prompts and played.bundle.parent == played.folder
    with pytest.raises(InputError, match="overwrites nothing"):
        write_bundle(pilot, played.bundle)
    assert write_bundle(pilot, reuse=True) == played.bundle

    def fill_the_disk(packer, *_):
        packer.text("half", "")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(write, "pack_campaign", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        write_bundle(pilot, tmp_path / "new")
    assert not any(tmp_path.iterdir())


def test_bad_input_is_told(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    Path("pilot.toml").write_text(
        'version = 1\n[server]\ncommand = "vllm serve m"\n[baseline]\nname = "ours"'
    )
    Path("later").mkdir()
    Path("later/bundle.json").write_text('{"version": 2}')
    for arguments, cause in {
        (): "there is nothing to bundle",
        ("--check", "."): "this is not a bundle",
        ("--check", "later"): "Upgrade horus-rules",
        ("--dry-run",): "--dry-run does not go with writing a bundle",
        ("--reproduce", ".", "--replace", "a"): "--replace takes OLD=NEW",
    }.items():
        result = cli("bundle", *arguments)
        assert result.exit_code == 2 and cause in result.stderr
