"""`verify` and `optimize` on a cluster's nodes, with the fake engine's real processes."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from horus_rules import agents, experiments
from horus_rules.cluster import ClusterError
from horus_rules.cluster.residents import Resident
from horus_rules.experiments import Candidate, Listener
from horus_rules.lab.verify.runner import Runner
from tests.agents.test_race import decisions
from tests.verify.conftest import in_its_own_folder  # noqa: F401
from tests.verify.pilots import left_running, starts, wait_for, write_pilot
from tests.verify.test_runs import FASTER, PINNED, notebook, story

pytestmark = pytest.mark.cluster

RULE = """
rule slow_reply {
  area host
  title "Each reply waits"
  detects "A wait before each reply." because "It is idle time."
  for s in servers
  when True
  bound 90%
  say "Replies wait."
  remedy by_a_kernel { kernel skinny_gemm(m: 1, n: 64, k: 64) cost high }
  remedy by_a_patch { vllm patch "model.py" replace "FAULT = None" with "FAULT = 'quick'" }
  remedy by_a_flag { vllm set max_num_seqs = 4 cost high }
}
"""


@pytest.fixture(autouse=True)
def untimed(monkeypatch):
    """A limit of 4 and the fault `quick` each double the speed, and together they do no more."""
    end = Runner._end

    def by_the_flags(runner, run, files):
        shown = run.served.effective if run.served else {}
        is_quick = shown.get("max_num_seqs") == "4" or shown.get("fault") == "quick"
        figures = {"whole_run": 100 * (1 + is_quick) * (1 + run.number / 10_000), "steady": None}
        levels = [level.model_copy(update=figures) for level in run.levels]
        end(runner, run.model_copy(update={"levels": levels}), files)

    monkeypatch.setattr(Runner, "_end", by_the_flags)


@pytest.fixture(autouse=True)
def nothing_is_left(local):
    yield
    for folder in (node.folder for node in local.nodes.values()):
        if (folder / "starts.jsonl").exists():
            assert left_running(folder) == []
        for name in ("starts.jsonl", "hold", "held"):
            (folder / name).unlink(missing_ok=True)


@pytest.fixture(autouse=True)
def our_shells_secrets_stay_here(local, monkeypatch):
    from ray.cloudpickle import dumps

    call = Resident.call

    def searched(resident, method, *arguments):
        assert b"wombat-0451" not in dumps(arguments)
        return call(resident, method, *arguments)

    monkeypatch.setenv("OUR_API_KEY", "wombat-0451")
    monkeypatch.setattr(Resident, "call", searched)


@contextmanager
def struck(node, start, blow):
    """While that start of a server on this node has a request that it does not answer."""

    def strike():
        wait_for(lambda: over or (node.folder / "held").exists())
        if not over:
            blow()
            wait_for(lambda: not left_running(node.folder) or len(starts(node.folder)) > start)

    over = False
    (node.folder / "hold").write_text(str(start))
    with ThreadPoolExecutor() as pool:
        striking = pool.submit(strike)
        try:
            yield
        finally:
            over = True
        striking.result()


def results(entries):
    return [(e.design.name, e.verdict.result, e.verdict.valid_pairs, len(e.verdict.pairs)) for e in entries]


def test_candidates_run_at_once_each_on_its_node_and_a_killed_worker_changes_no_result(local):
    Path("ours/vllm").mkdir(parents=True)
    Path("ours/vllm/model.py").write_text("REPLY_S, FAULT = 0, 'quick'\nprint('from', __file__)")
    Path("load.jsonl").write_text('{"prompt": "Hello", "max_tokens": 3}\n' * 8)
    candidates = [
        Candidate(change="FAKE_PACKAGE=1 PYTHONPATH=ours", log=f"from {Path.cwd()}/ours/vllm"),
        Candidate(change="--max-num-seqs 2"),
        Candidate(change="--fault crash"),
    ]
    terms = {"workload": 'file = "load.jsonl"\nconcurrency = 4\nwarm-up = 1', "budget": "pairs = 3"}
    alone = experiments.verify(write_pilot(PINNED, top='notebook = "alone.sqlite"', **terms), *candidates)

    notes, together, a = [], set(), local.nodes["a"]
    listener = Listener(on_live=lambda live: together.add(len(live.each)), on_note=notes.append)
    with struck(a, 3, a.kill_workers):
        pilot = write_pilot(PINNED, **terms)
        spread = experiments.verify(pilot, *candidates, listener=listener, ray=local.address)
    assert results(spread) == results(alone)
    assert [entry.verdict.result for entry in spread] == ["kept", "refuted", "failed"]
    assert "The worker on a died. Another takes its place." in notes and max(together) > 1
    assert story()[2:4] == ["candidate, pair 2: interrupted", "candidate, pair 2: done"]
    assert [{run.machine.node for run in notebook().runs(number)} for number in (1, 2, 3)] == [
        *map(set, "abc")
    ]
    assert b"unrecognized arguments" in notebook().files(3, 2)["server.log"]

    control, candidate = (start["env"] for start in starts(a.folder)[:2])
    sent, inherited = candidate["PYTHONPATH"].split(os.pathsep, 1)
    assert Path(sent).parts[-1] == "ours" and not Path(sent).exists() and inherited == control["PYTHONPATH"]
    assert control["OMP_NUM_THREADS"] == os.environ.get("OMP_NUM_THREADS")


def test_a_lost_nodes_work_goes_to_one_that_is_like_it_and_never_to_another(local, tmp_path):
    Path("nvidia-smi").write_text('#!/bin/sh\ncase "$1" in *=index*) echo "0, GPU-a, $KIND, 580.1";; esac\n')
    Path("nvidia-smi").chmod(0o755)
    shell = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "0"}
    kinds = {"first": "H100", "other": "A100", "second": "H100"}
    for name, kind in kinds.items():
        Path(name).mkdir()
        local.add(name, environment=shell | {"KIND": kind, "HORUS_LOCKS": str(tmp_path / name)})
    first, notes, pilot = local.nodes["first"], [], write_pilot(PINNED, budget="pairs = 2")
    try:
        with struck(first, 4, first.kill):
            experiments.verify(
                pilot, FASTER, listener=Listener(on_note=notes.append), ray=local.address, nodes=["a", *kinds]
            )
        write_pilot(PINNED)
        with pytest.raises(ClusterError, match=r"It has 1 x A100 and .*, and the runs so far had 1 x H100"):
            experiments.verify(pilot, FASTER, ray=local.address, nodes=["other"])
        assert not left_running(first.folder) and not left_running(local.nodes["second"].folder)
    finally:
        for name in kinds:
            local.remove(name)
    assert [note.split(".")[0] for note in notes if " node " in note] == [
        *("The node a is left out", "The node other is left out", "The node first left the cluster")
    ]
    assert [f"{run.title_and_node}: {run.status}" for run in notebook().runs(1)] == [
        "control, pair 1, on first: done",
        "candidate, pair 1, on first: done",
        "candidate, pair 2, on first: done",
        "control, pair 2, on first: interrupted",
        "control, sizing, on second: done",
        "candidate, pair 2, on second: done",
        "control, pair 2, on second: done",
    ]
    verdict = notebook().entry(1).verdict
    assert (verdict.valid_pairs, len(verdict.pairs), verdict.nodes) == (2, 2, ["first", "second"])


def test_ctrl_c_and_a_kill_leave_no_server_and_each_experiment_goes_on_where_it_was(local, cli):
    write_pilot(
        PINNED,
        end="[[candidate]]\nchange = '--seed 1'\n[[candidate]]\nchange = '--seed 2'",
        budget="pairs = 1",
    )
    folders = [local.nodes[name].folder for name in "bc"]
    for start, blow, status in ((2, signal.SIGINT, 130), (3, signal.SIGKILL, -9)):
        for folder in folders:
            (folder / "held").unlink(missing_ok=True)
            (folder / "hold").write_text(str(start))
        command = [
            sys.executable,
            "-m",
            "horus_rules",
            "verify",
            "--ray",
            local.address,
            "--node=b",
            "--node=c",
        ]
        with subprocess.Popen(command) as driver:
            try:
                wait_for(lambda: driver.poll() is not None or all((f / "held").exists() for f in folders))
                wait_for(lambda: "started with" in experiments.server_log(notebook(), 2, start))  # noqa: B023
                wait_for(lambda: cli("notebook", "list").stdout.count("running") == 2)
                driver.send_signal(blow)
                assert driver.wait() == status
            finally:
                driver.kill()
        if blow == signal.SIGKILL:
            wait_for(lambda: not any(map(left_running, folders)))
        assert not any(map(left_running, folders))

    assert "ran on the node b" in cli("notebook", "resume", 1).stderr
    result = cli("verify", "--ray", local.address)
    assert "Experiment 2. Run 4, candidate, pair 1, on c" in result.stderr and result.exit_code == 0
    ends = ["control, pair 1: done", *["candidate, pair 1: interrupted"] * 2, "candidate, pair 1: done"]
    assert story(1) == story(2) == ends and b"started with" in notebook().files(2, 3)["server.log"]


def test_optimize_keeps_one_of_two_changes_that_gain_the_same_as_a_single_machine_does(local, tmp_path, cli):
    Path("site/vllm").mkdir(parents=True)
    Path("site/vllm/__init__.py").touch()
    Path("site/vllm/model.py").write_text("REPLY_S = 0\nFAULT = None\n")
    Path("slow.horus").write_text(RULE)
    Path("horus.toml").write_text('select = ["slow_reply"]')
    env = f"env = {{ FAKE_PACKAGE = 1, PYTHONPATH = {json.dumps(str(tmp_path / 'site'))} }}"
    terms = {"server": env, "budget": "pairs = 3"}
    alone = agents.optimize(
        write_pilot(
            top='rules = "slow.horus"\nnotebook = "alone.sqlite"', optimize='folder = "alone"', **terms
        )
    )

    write_pilot(top='rules = "slow.horus"', **terms)
    with struck(a := local.nodes["a"], 1, a.kill_workers):
        result = cli("optimize", "--ray", local.address, "--format", "json")
    assert result.exit_code == 0, result.stderr
    document = json.loads(result.stdout)
    spread = type(alone).model_validate(document["campaign"])
    assert decisions(spread) == decisions(alone) and "The worker on a died" in result.stderr
    outcomes = [attempt.outcome for attempt in spread.attempts if not attempt.proposal.kernel]
    assert outcomes == ["kept", "overtaken", "screened out"]
    assert len({each.reason for each in (*spread.attempts, *alone.attempts) if each.proposal.kernel}) == 1
    bundled = {path.name for path in Path(document["bundle"]).rglob("*")}
    assert {"client-1.jsonl", "server.log", "capture.json"} <= bundled

    overlay = Path(spread.command.env["PYTHONPATH"].split(os.pathsep)[0])
    assert (overlay / "vllm/__init__.py").readlink() == tmp_path / "site/vllm/__init__.py"
    assert Path("horus-optimize/source/vllm/model.py").is_file()
    b = local.nodes["b"]  # whose candidate may be overtaken before its first start
    used = (a, b) if (b.folder / "starts.jsonl").exists() else (a,)
    served = [start["env"]["PYTHONPATH"] for node in used for start in starts(node.folder)]
    assert not any(path.startswith(str(overlay)) for path in served) and any(
        str(overlay) in p for p in served
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--node", "d"], "The cluster has no node `d`; choose from a, b, c"),
        (["--node", "a"], "`./serve` is not a program"),
    ],
)
def test_what_no_node_can_run_is_told_before_a_server_starts(local, cli, options, cause):
    Path("serve").touch(0o755)
    Path("pilot.toml").write_text(
        'version = 1\n[server]\ncommand = "./serve"\nengine = "vllm"\n[baseline]\nname = "x"'
    )
    result = cli("verify", "--change", "--seed 1", "--ray", local.address, *options)
    assert (result.exit_code, cause in result.stderr, notebook().entries()) == (2, True, [])
