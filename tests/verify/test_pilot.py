"""Pilot files, `init`, and the commands that a dry run prints."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from horus_rules import experiments
from horus_rules.experiments import Candidate
from tests.conftest import ROOT
from tests.verify.pilots import FAKE, write_pilot

CHANGE = ("--change", "--max-num-seqs 4", "--dry-run")


def arguments(command):
    return command.partition(" serve model")[2].partition(" --host")[0].strip()


@pytest.mark.parametrize(
    ("pilot", "message"),
    [
        ({"budget": "pair = 3"}, "line 21: `budget.pair` is not a setting; did you mean `pairs`?"),
        ({"budget": "pairs = 0"}, "line 21: `budget.pairs` is wrong: Input should be greater than 0"),
        ({"targets": "ttft = 500"}, "line 21: `targets.ttft` is wrong: `500` is not a duration"),
        ({"targets": "ttft = 500ms"}, "not valid TOML"),
        ({"baseline": 'kind = "team"'}, "line 6: `baseline.name` must be given"),
        ({"workload": "concurrency = [4, -1]"}, "line 9: `workload.concurrency` is wrong"),
        (
            {"workload": "concurrency = 4\nrate = 2"},
            "line 8: `workload` is wrong: give `concurrency` or `rate`",
        ),
        ({"workload": "requests = [1, 2]"}, "or one for each level of load"),
        ({"workload": 'file = "none.jsonl"'}, "none.jsonl: there is no such file"),
        ({"quality": "prompts = 'many'"}, "line 15: `quality.prompts` is wrong"),
        ({"server": 'second-gpus = "1"'}, "line 3: `server` is wrong: `second-gpus` needs `gpus`"),
        ({"flags": "&& rm x"}, "line 4: `server.command` is wrong: no shell runs this, so `&&`"),
        ({"flags": "--dtype\xa0\u201chalf\u201d"}, "line 4: `server.command` is wrong: `\u201c` is a word"),
        ({"flags": "\u2013enforce-eager"}, "line 4: `server.command` is wrong: `\u2013` is a word"),
        ({"budget": 'pairs = "3"'}, "line 21: `budget.pairs` is a number, so it takes no quotes"),
        ({"flags": "--hf-token ***"}, "line 4: `server.command` is wrong: a secret in it was masked"),
        ({"engine": "other"}, "line 4: `server.command`: it does not say which engine it runs"),
        (
            {"end": "[candidate]\nname = 'a'"},
            "line 20: `candidate` must be a list of tables, each headed [[candidate]]",
        ),
        (
            {"end": "[[candidate]]\nchange = '-a'\n[[candidate]]\nchnage = '-b'"},
            "line 23: `candidate.chnage` is not",
        ),
        (
            {"end": "[[candidate]]\nchange = '-a'\n[[candidate]]\nwithout = '-b'"},
            "line 22: `candidate`: `-b` is not in",
        ),
        (
            {"end": "[[candidate]]\nchange = '-a'\nlog = '('"},
            "line 22: `candidate.log` is wrong: it is no regular",
        ),
        ({}, "pilot.toml: it names no `evidence`"),
    ],
)
def test_a_mistake_names_its_key_and_line(cli, pilot, message):
    write_pilot(**pilot)
    result = cli("verify", "--dry-run")
    assert (result.exit_code, result.stdout) == (2, "") and message in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["missing.toml"], "missing.toml: there is no such pilot file. Write one with `horus-rules init"),
        (["--change", "--max-num-seqs 1"], "leaves the server's command as it is"),
        (["--change", "--a"], "leaves the server's command as it is"),
        (["--change", "max-num-seqs 4"], "`max-num-seqs` is neither a flag nor NAME=VALUE"),
        (["--change", "--port 1"], "`port` is set for each start"),
        (["--change", "--no-enable-extensible-kv-cache"], "pinning the KV cache turns it off"),
        (["--change", "'"], "--change: No closing quotation"),
        (["--remedy", "x"], "a remedy goes with its finding"),
        (["--command", "docker run vllm"], "`docker` runs the server out of our reach"),
        (["--command", "no-such-program"], "`no-such-program` is not a program that can be run"),
        (["--command", f"{shlex.join(FAKE)} sglang serve m"], "runs another engine"),
    ],
)
def test_a_change_that_cannot_be_tested_is_refused_before_anything_starts(cli, options, message):
    write_pilot("--a --max-num-seqs 1")
    result = cli("verify", *options)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert [path.name for path in Path().iterdir()] == ["pilot.toml"]


def test_the_model_cannot_be_lost_with_a_flag(cli):
    pilot = write_pilot("MODEL")
    pilot.write_text(pilot.read_text().replace("serve model", "serve --enforce-eager"))
    assert "line 4: `server.command`: Name the model first" in cli("verify", *CHANGE).stderr


def test_a_later_version_is_refused(cli):
    write_pilot().write_text(Path("pilot.toml").read_text().replace("version = 1", "version = 2"))
    assert (
        "line 1: `version` must be 1; a later one needs a later horus-rules" in cli("verify", *CHANGE).stderr
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(cli, encoding):
    expected = write_pilot() and cli("verify", *CHANGE).stdout
    Path("pilot.toml").write_text(Path("pilot.toml").read_text(), encoding, newline="\r\n")
    assert expected and cli("verify", *CHANGE).stdout == expected


@pytest.mark.parametrize(
    ("flags", "edit", "expected"),
    [
        ("--max-num-seqs=1 -tp 2", {"change": "--max-num-seqs 4"}, "-tp 2 --max-num-seqs 4"),
        ("-tp 2 --a", {"change": "--tensor-parallel-size 4"}, "--a --tensor-parallel-size 4"),
        ("--no-enable-x --a 1", {"change": "--enable-x"}, "--a 1 --enable-x"),
        ("--enforce-eager --a 1", {"without": "enforce-eager"}, "--a 1"),
        ("--sizes 1 2 4 --a 1", {"change": "--sizes 8"}, "--a 1 --sizes 8"),
        ("--host 0.0.0.0 --port 80 --a 1", {"without": "--a"}, ""),
        ("--port 80 word --a 1", {"without": "--a"}, "word"),
        ("--c.x=1 --c.y=2", {"change": "--c.x=3"}, "--c.y=2 --c.x=3"),
        ("""--c '{"x": 1, "y": 2}'""", {"change": "--c.x=3"}, "--c.y=2 --c.x=3"),
        ("""--c '{"x": 1, "y": 2}'""", {"without": "c.x"}, "--c.y=2"),
    ],
)
def test_a_change_replaces_the_flags_of_its_names(flags, edit, expected):
    (preview,) = experiments.plan(write_pilot(flags), Candidate(**edit))
    assert arguments(preview.commands["candidate"]) == expected and preview.design.is_same_program


def test_variables_are_set_and_taken_away():
    pilot = write_pilot(server='env = { A = 1, B = "x y" }\ngpus = "2,3"')
    (preview,) = experiments.plan(pilot, Candidate(change="C=1", without="A"))
    gpus = "CUDA_VISIBLE_DEVICES=2,3 CUDA_DEVICE_ORDER=PCI_BUS_ID"
    assert preview.commands["control"].startswith(f"A=1 B='x y' {gpus} ")
    assert preview.commands["candidate"].startswith(f"env -u A B='x y' C=1 {gpus} ")
    assert preview.design.changes == {"A": None, "C": "1"}


def test_a_dry_run_counts_starts_within_the_budget_and_writes_nothing(cli):
    write_pilot(budget="pairs = 7\nruns = 12")
    (plan,) = json.loads(cli("verify", *CHANGE, "--format", "json").stdout)["plans"]
    assert (plan["looks"], plan["least"]["runs"], plan["most"]) == (
        [3, 4, 6],
        8,
        {"runs": 12, "seconds": None, "gpu_hours": None},
    )
    assert [path.name for path in Path().iterdir()] == ["pilot.toml"]


def test_init_writes_a_pilot_that_repeats_the_capture(cli):
    shutil.copytree(ROOT / "fixtures/captures/vllm", "run")
    manifest = json.loads(Path("run/capture.json").read_text())
    port = manifest["servers"][0]["address"].rpartition(":")[2]
    manifest["command"] = [
        *FAKE,
        "vllm",
        "serve",
        "model",
        port,
        "--api-key",
        "***",
        "--x",
        "$not a variable",
    ]
    manifest["requested"] = {"VLLM_A": 'é"', "VLLM_KEY": "***", "CUDA_VISIBLE_DEVICES": "3"}
    manifest["workload"] = {"requests": 24, "rate": 2.5}
    manifest["starting"], manifest["measured"] = (
        {"start": 0, "end": 60 * 10**9},
        {"start": 0, "end": 20 * 10**9},
    )
    Path("run/capture.json").write_text(json.dumps(manifest))
    Path("horus.toml").write_text('select = ["request_limit"]')

    assert cli("init", "run").exit_code == 0
    pilot = experiments.read_pilot(Path("pilot.toml"))
    assert pilot.server.command[-3:] == ("{port}", "--x", "$not a variable")
    assert (pilot.server.env, pilot.server.gpus, pilot.evidence) == ({"VLLM_A": 'é"'}, "3", (Path("run"),))
    assert [level.as_table() for level in pilot.workload.levels()] == [manifest["workload"]]
    (preview,) = experiments.plan("pilot.toml", Candidate(change="--a"))
    assert (preview.most.runs, preview.most.seconds) == (14, 2 * 60 + 12 * 90)

    written = Path("pilot.toml").read_text()
    assert (
        "init overwrites nothing" in cli("init", "run").stderr and Path("pilot.toml").read_text() == written
    )
    assert "`launch` is not a finding in the pilot's evidence" in cli("verify", "--finding", "launch").stderr


def test_init_from_a_command_alone(cli):
    assert 'Give it, as in --command "vllm serve MODEL"' in cli("init").stderr
    assert cli("init", "--command", f"A=1 {shlex.join(FAKE)} sglang serve model").exit_code == 0
    assert "A=1 CUDA_VISIBLE_DEVICES='' " in cli("verify", *CHANGE).stdout
