"""`verify` on a fake engine's real processes."""

import json
import os
import signal
import sqlite3
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from horus_rules import experiments
from horus_rules.errors import HorusError
from horus_rules.experiments import NOTEBOOK_NAME, Candidate, Notebook
from horus_rules.lab.verify import errands, gpus
from tests.verify.pilots import UNSETTLED, left_running, starts, wait_for, write_pilot

FASTER = Candidate(change="--max-num-seqs 4")
PINNED = "--max-num-seqs 1 --num-gpu-blocks-override 100"  # which saves the two starts that size the cache


def notebook():
    return Notebook(Path(NOTEBOOK_NAME))


def story(number=1):
    return [f"{run.title}: {run.status}" for run in notebook().runs(number)]


@contextmanager
def held_at(start):
    """A `verify` process whose server of this number has a request that it does not answer."""
    Path("hold").write_text(str(start))
    command = [*UNSETTLED, "verify", "--change", "--max-num-seqs 4"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: Path("held").exists() or process.poll() is not None)
            yield process
        finally:
            process.kill()
    Path("hold").unlink()


@pytest.fixture(autouse=True)
def nothing_is_left():
    yield
    left = left_running() if Path("starts.jsonl").exists() else []
    for pid in left:
        psutil.Process(pid).kill()
    assert left == []


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_from_a_change_to_a_verdict(cli, untimed, monkeypatch, engine):
    monkeypatch.setenv("HF_TOKEN", secret := "a-secret-of-ours")
    write_pilot(
        f"--max-num-seqs 1 --api-key {secret}", engine, server='env = { FAKE_SAYS = "[red]\\u001b[2J" }'
    )
    result = cli("verify", "--change", "--max-num-seqs 4 --room 8000", "--fail-unless-kept")
    assert result.exit_code == 0 and "VERDICT better, kept" in result.stdout and "\x1b" not in result.output
    assert "7,920 tokens in both arms, read back from each of 6 starts" in result.stdout
    assert "Run 4, candidate, pair 1" in result.stderr

    pin = {"vllm": "--num-gpu-blocks-override 495", "sglang": "--max-total-tokens 7920"}[engine]
    commands = [" ".join(start["argv"]) for start in starts()]
    assert [pin in command for command in commands] == [False] * 2 + [True] * 6
    assert not any("profil" in command for command in commands)
    files = notebook().files(1, 3)
    assert b" after 1 requests" in files["server.log"] and files["client-1.jsonl"].count(b"\n") == 9

    assert cli("notebook", "export", 1, "out").exit_code == 0
    kept = [Path(NOTEBOOK_NAME), *(path for path in Path("out").rglob("*") if path.is_file())]
    assert len(kept) == 23 and not any(secret.encode() in path.read_bytes() for path in kept)
    again = json.loads(cli("verify", "--change", "--max-num-seqs 4 --room 8000", "--format", "json").stdout)
    assert (again["experiments"][0]["verdict"]["status"], len(starts())) == ("VERDICT", 8)
    assert (
        "kept" in cli("notebook", "list").stdout and "candidate, pair 3" in cli("notebook", "show", 1).stdout
    )


def test_a_candidate_that_fails_is_a_result_and_the_next_one_runs(cli):
    faults = "".join(f"[[candidate]]\nchange = '--fault {name}'\n" for name in ("crash", "die", "hang"))
    write_pilot(PINNED, server='timeout = "3s"', end=faults, budget="pairs = 1")
    result = cli("verify", "--format", "json", "--fail-unless-kept")
    verdicts = [entry["verdict"] for entry in json.loads(result.stdout)["experiments"]]
    assert (result.exit_code, [verdict["result"] for verdict in verdicts]) == (1, ["failed"] * 3)
    causes = ("refused its command line", "ran out of memory", "got nothing for 3 s (server.timeout)")
    assert all(cause in verdict["reason"] for cause, verdict in zip(causes, verdicts, strict=True))
    assert b"CUDA out of memory" in notebook().files(2, 2)["server.log"]


def test_a_control_that_fails_is_an_error_and_no_result(cli):
    write_pilot("--fault crash")
    result = cli("verify", "--change", "--fault none")
    assert result.exit_code == 2 and "The control could not be run" in result.stderr
    assert story() == ["control, sizing: failed"] and "stopped" in cli("notebook", "list").stdout


def test_after_a_kill_the_same_command_ends_its_servers_and_no_others_and_resumes(cli, untimed):
    write_pilot(PINNED, budget="pairs = 2")
    with subprocess.Popen(["sleep", "600"]) as bystander:
        with held_at(3) as process:
            before = notebook().runs(1)[:2]
            refused = cli("verify", "--change", "--seed 1")
            assert "another `verify` is using this notebook" in refused.stderr
            process.kill()
        assert sorted(left_running()) == sorted(starts()[2]["pids"])
        result = cli("verify", "--change", "--max-num-seqs 4")
        assert bystander.poll() is None
        bystander.kill()
    assert "Ended 2 processes that a killed run had left." in result.stderr
    assert notebook().runs(1)[:2] == before and len(starts()) == 5
    assert story() == [
        "control, pair 1: done",
        "candidate, pair 1: done",
        "candidate, pair 2: interrupted",
        "candidate, pair 2: done",
        "control, pair 2: done",
    ]
    assert b"started with" in notebook().files(1, 3)["server.log"]
    assert "The budget is spent: budget.pairs allows 2" in result.stdout


def test_ctrl_c_ends_the_server_and_keeps_the_runs():
    write_pilot(PINNED)
    with held_at(2) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130 and "the same command goes on" in process.stderr.read()
    assert story() == ["control, pair 1: done", "candidate, pair 1: interrupted"]


def test_a_full_disk_leaves_the_notebook_whole(untimed, monkeypatch):
    """SQLite's own limit on pages fails a write just as a full disk does."""
    connect, pilot = sqlite3.connect, write_pilot(PINNED, budget="pairs = 1")

    def on_a_small_disk(*arguments, **options):
        connection = connect(*arguments, **options)
        if Path("starts.jsonl").exists() and len(starts()) == 2:
            connection.execute("PRAGMA max_page_count = 1")
        return connection

    with (
        monkeypatch.context() as patch,
        pytest.raises(HorusError, match=r"database or disk is full.*has room"),
    ):
        patch.setattr(sqlite3, "connect", on_a_small_disk)
        experiments.verify(pilot, FASTER)
    assert left_running() == [] and connect(NOTEBOOK_NAME).execute("PRAGMA integrity_check").fetchone() == (
        "ok",
    )
    experiments.verify(pilot, FASTER)
    assert story() == ["control, pair 1: done", "candidate, pair 1: interrupted", "candidate, pair 1: done"]


def test_a_line_of_the_log_can_be_named_afterwards(untimed):
    pilot, change = write_pilot(PINNED, budget="pairs = 1"), {"change": "FAKE_SAYS=plugged-in"}
    for log, shown in ((None, None), ("plugged.in", True), ("started with", False)):
        (entry,) = experiments.verify(pilot, Candidate(**change, log=log))
        assert (entry.verdict.effect.shown, len(starts())) == (shown, 2)


def test_the_budget_stops_it_between_pairs(untimed):
    (entry,) = experiments.verify(write_pilot(PINNED, budget="runs = 3"), FASTER)
    assert (entry.verdict.result, len(starts())) == (
        "open",
        2,
    ) and "budget.runs allows 3 runs" in entry.stopped
    (entry,) = experiments.verify(write_pilot(PINNED, budget="gpu-hours = 0.000001"), FASTER)
    assert len(starts()) == 2 and "budget.gpu-hours" in entry.stopped


def test_side_by_side_both_servers_are_up_together_on_swapped_gpus(untimed):
    pilot = write_pilot(PINNED, server='gpus = "GPU-a"\nsecond-gpus = "GPU-b"', budget="pairs = 2")
    experiments.verify(pilot, FASTER)
    first, second, *_ = runs = notebook().runs(1)
    assert second.started < first.ended
    assert [(run.arm, *run.machine.devices) for run in runs] == [
        *(("control", "GPU-a"), ("candidate", "GPU-b")),
        *(("candidate", "GPU-a"), ("control", "GPU-b")),
    ]
    assert sorted(start["gpus"] for start in starts()) == ["GPU-a", "GPU-a", "GPU-b", "GPU-b"]


@pytest.fixture
def driver(monkeypatch):
    """A stand-in for `nvidia-smi`, with two GPUs and a process on the second."""
    Path("nvidia-smi").write_text(
        '#!/bin/sh\ncase "$1" in *apps*) echo "GPU-b, 77, train.py";;\n'
        '*) printf "0, GPU-a, NVIDIA H100, 580.1\\n1, GPU-b, NVIDIA H100, 580.1\\n";; esac\n'
    )
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(errands, "_GPU_PATIENCE_S", 0)


def test_a_gpu_is_not_shared_by_accident(driver):
    with (
        gpus.reserved(gpus.gpus_named("GPU-a")),
        pytest.raises(HorusError, match="Another `verify` holds GPU GPU-a"),
    ):
        experiments.verify(write_pilot(server="gpus = 0"), FASTER)
    with pytest.raises(HorusError, match=r"in use, by train.py \(process 77\) on GPU-b"):
        experiments.verify(write_pilot(server="gpus = 1"), FASTER)
    assert not Path("starts.jsonl").exists()
    experiments.verify(write_pilot(server="gpus = 1\nshared-gpus = true", budget="runs = 2"), FASTER)
    assert notebook().runs(1)[0].machine.gpus == ["NVIDIA H100"]


def test_a_queued_experiment_runs_in_its_own_process_and_can_be_cancelled(cli):
    Path("hold").write_text("1")
    write_pilot(PINNED, end="[[candidate]]\nchange = '--seed 1'\n[[candidate]]\nchange = '--fault crash'")
    assert "Experiment 2 is queued" in cli("verify", "--detach").stdout
    try:
        wait_for(lambda: Path("held").exists() and experiments.live(notebook()))
        assert experiments.live(notebook()).pid != os.getpid() and "running" in cli("notebook", "list").stdout
        assert "started with" in experiments.server_log(notebook(), 1, 1)
    finally:
        cli("notebook", "cancel", 1)
    wait_for(lambda: notebook().entry(2).state == "finished" and not experiments.live(notebook()))
    assert [(entry.state, entry.verdict.result) for entry in notebook().entries()] == [
        ("cancelled", "open"),
        ("finished", "failed"),
    ]
    assert story() == ["control, pair 1: interrupted"]


def test_a_queued_experiment_whose_pilot_has_changed_is_not_run(monkeypatch):
    monkeypatch.setattr(experiments, "_start_a_worker", lambda notebook, numbers: None)
    experiments.enqueue(write_pilot(), FASTER)
    write_pilot("--max-num-seqs 2")
    experiments.work_through_queue(notebook())
    assert "Its pilot file has changed" in notebook().entry(1).stopped and not Path("starts.jsonl").exists()
