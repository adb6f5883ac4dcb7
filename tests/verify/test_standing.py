"""`check` shows what the notebook knows of the same deployment, and of no other."""

import gzip
import json
import shutil
import socket
import sqlite3
from pathlib import Path

import pytest

import horus_rules
from horus_rules import Settings, experiments
from horus_rules.errors import HorusError
from horus_rules.experiments import NOTEBOOK_NAME, Notebook
from horus_rules.lab.capture import CaptureOptions, run_capture
from horus_rules.lab.load import Workload
from horus_rules.lab.verify.performance import score
from horus_rules.lab.verify.validity import pairs_of
from tests.conftest import ROOT
from tests.verify.pilots import FAKE, TABLES, starts

RULES = """
metric limit { definition "On requests." value max(f.number for f in flags if f.name == "max_num_seqs") }
rule low_limit { area scheduling title "Low" when limit < 4 bound 80% say "x"
  remedy raise { vllm set max_num_seqs = 4  watch limit rises }
}
rule other_seed { area host title "Seed" when true bound 90% say "x"
  remedy reseed { vllm set seed = 1 }
  remedy by_hand { advice "Think." }
}
"""
FLAGS = ("--max-num-seqs", "1", "--num-gpu-blocks-override", "100")
LOAD = Workload(requests=8, concurrency=4, input_tokens=4, output_tokens=3)


def capture(folder, flags=FLAGS, load=LOAD, model="model"):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = ("--port", str(probe.getsockname()[1]))
    command = [*FAKE, "vllm", "serve", model, *flags, *port]
    run_capture(
        CaptureOptions(command=command, output=Path(folder), workload=load, warm_up=1, source_index=False)
    )
    return folder


def statuses(*inputs):
    report = horus_rules.check(*inputs, settings="horus.toml", notebook=NOTEBOOK_NAME)
    return {finding.rule: finding.status for finding in report.findings}


def test_verdicts_land_on_the_findings_of_that_deployment_alone(cli, untimed):
    Path("mine").mkdir()
    Path("mine/r.horus").write_text(RULES)
    Path("horus.toml").write_text('packs = ["mine"]\nselect = ["pack:mine"]')
    pilot = experiments.init(capture("run"))
    pilot.write_text(pilot.read_text().replace("[quality]", f"[quality]\n{TABLES['quality']}\n"))
    assert "takes more than flags" in cli("verify", "--finding", "other_seed", "--remedy", "by_hand").stderr

    result = cli("verify", "--finding", "other_seed", "--finding", "low_limit")
    assert "`limit` went from 1 to 4 in profiled runs, as the finding says" in " ".join(result.stdout.split())
    assert (
        sum("profiler" in " ".join(start["argv"]) for start in starts()) == 2
    )  # the evidence is one of them

    assert "profiler" in experiments.server_log(Notebook(Path(NOTEBOOK_NAME)), 2, 7)

    report = json.loads(cli("check", "run", "--format", "json").stdout)
    assert [(each["rule"], each["status"]) for each in report["findings"]] == [
        ("low_limit", "VERDICT"),
        ("other_seed", "REFUTED"),
    ]
    assert (report["top"], report["next_experiment"]) == (["low_limit"], None)
    text = " ".join(cli("check", "run").stdout.split())
    assert "raise, in experiment 2: x4.00" in text and "against x5.00 predicted at most" in text
    assert "VERDICT" not in cli("check", "run", "--notebook", "none").stdout

    assert statuses(capture("again")) == {"low_limit": "VERDICT", "other_seed": "REFUTED"}
    others = {
        "flag": {"flags": (*FLAGS, "--seed", "5")},
        "unshown flag": {"flags": (*FLAGS, "--api-server-count", "4")},
        "cache": {"flags": FLAGS[:2]},
        "model": {"model": "another"},
        "load": {"load": Workload(requests=8, concurrency=2, input_tokens=4, output_tokens=3)},
    }
    for name, difference in others.items():
        assert set(statuses(capture(name, **difference)).values()) == {"DRAFT"}, name
    assert "That was under another load." in " ".join(cli("check", "load").stdout.split())

    shutil.copy("pilot.toml", NOTEBOOK_NAME)
    result = cli("check", "run")
    assert result.exit_code == 0 and "Every finding stays a DRAFT" in result.stdout


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 2", "has version 2.*Upgrade"),
        ("PRAGMA application_id = 0", "not a notebook of ours"),
    ],
)
def test_a_file_that_is_not_ours_to_read_is_refused_and_left_alone(statement, message):
    path = Notebook(Path(NOTEBOOK_NAME), create=True).path
    with sqlite3.connect(path) as connection:
        connection.execute(statement)
    before = path.read_bytes()
    with pytest.raises(HorusError, match=message):
        Notebook(path, create=True)
    assert path.read_bytes() == before


@pytest.fixture
def real():
    """What a run on real vLLM wrote in version 1 of the format."""
    for kept in (ROOT / "fixtures/notebooks/version-1").iterdir():
        Path(kept.stem).write_bytes(gzip.decompress(kept.read_bytes()))
    return Notebook(Path(NOTEBOOK_NAME))


def test_a_notebook_of_version_1_opens_whole(real, cli):
    (entry,), runs = real.entries(), real.runs(1)
    assert (entry.verdict.result, len(runs), sum(bool(run.probe) for run in runs)) == ("kept", 11, 3)
    assert list(real.files(1, 3)) == ["client-1.jsonl", "server.log"]
    assert "x5.432 (99.88% interval 1.476 to 19.988, 4 pairs)" in cli("notebook", "show", 1).stdout
    pairs = pairs_of(entry.design, runs)
    assert [pair.void for pair in pairs] == [None] * 4
    assert [score(pair.control, entry.design, "whole-run") for pair in pairs] == [
        p.control for p in entry.verdict.pairs
    ]


@pytest.mark.parametrize(
    ("inputs", "edit", "status"),
    [
        (["server.log"], ("", ""), "VERDICT"),
        (["server.log", "flags.json"], ("", ""), "VERDICT"),
        (["server.log"], ("'max_num_seqs': 1", "'max_num_seqs': 1, 'kv_cache_dtype': 'fp8'"), "DRAFT"),
        (
            ["server.log", "flags.json"],
            ('"enable_prefix_caching": "true"', '"enable_prefix_caching": "false"'),
            "DRAFT",
        ),
    ],
)
def test_a_real_deployment_is_known_by_its_log_or_its_flags(real, inputs, edit, status):
    Path(inputs[-1]).write_text(Path(inputs[-1]).read_text().replace(*edit))
    report = horus_rules.check(*inputs, settings=Settings(select=("request_limit",)), notebook=real.path)
    assert [finding.status for finding in report.findings] == [status]
