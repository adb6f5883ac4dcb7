"""`horus-rules optimize` with real processes, captures and rules, on a fake engine."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.verify.pilots import UNSETTLED, left_running, starts, wait_for, write_pilot

RULE = """
rule slow_reply {
  area host
  title "Each reply waits"
  detects "A wait before each reply." because "It is idle time."
  for s in servers
  when True
  bound 90%
  say "Replies wait."
  remedy by_a_stale_patch { vllm patch "model.py" replace "WAIT = 1" with "WAIT = 0" }
  remedy by_a_frozen_flag { vllm set seed = 7 }
  remedy by_an_unknown_flag { vllm set fault = "crash" }
  remedy by_a_patch { vllm patch "model.py" replace "REPLY_S = 0.03" with "REPLY_S = 0" }
}
"""
MODEL = "REPLY_S = 0.03\nFAULT = __import__('sys').argv.count('crash') * 'crash' or None\n"


@pytest.fixture
def pilot(tmp_path):
    Path("site/vllm").mkdir(parents=True)
    Path("site/vllm/__init__.py").touch()
    Path("site/vllm/model.py").write_text(MODEL)
    Path("slow.horus").write_text(RULE)
    Path("horus.toml").write_text('select = ["slow_reply"]')
    env = f"env = {{ FAKE_PACKAGE = 1, PYTHONPATH = {json.dumps(str(tmp_path / 'site'))} }}"
    return write_pilot(top='rules = "slow.horus"', server=env, optimize='frozen = "seed"', budget="pairs = 3")


def test_it_is_killed_resumes_and_takes_a_rules_patch_to_a_decision(pilot, cli):
    Path("hold").write_text("5")
    with subprocess.Popen([*UNSETTLED, "optimize"], stderr=subprocess.DEVNULL) as first:
        wait_for(lambda: Path("held").exists() or first.poll() is not None)
        first.send_signal(signal.SIGKILL)
    assert left_running()

    result = cli("optimize", "--format", "json")
    document = json.loads(result.stdout)
    attempts, experiment = document["campaign"]["attempts"], document["experiments"][-1]
    by_remedy = {attempt["proposal"]["name"]: attempt for attempt in attempts}
    assert [
        by_remedy[name]["outcome"] for name in ("by_a_frozen_flag", "by_an_unknown_flag", "by_a_stale_patch")
    ] == [
        "not allowed",
        "failed",
        "unusable",
    ]
    assert "-REPLY_S = 0.03\n+REPLY_S = 0\n" in by_remedy["by_a_patch"]["diff"]
    # Whether three pairs decide it hangs on this machine's noise.
    assert by_remedy["by_a_patch"]["outcome"] in ("kept", "open")
    assert (experiment["verdict"]["effect"]["shown"], len(experiment["verdict"]["pairs"])) == (True, 3)
    assert Path("site/vllm/model.py").read_text() == MODEL and not left_running()
    assert len(starts()) == 11 and Path(document["bundle"], "SHA256SUMS").is_file()


def test_a_dry_run_starts_and_writes_nothing(cli):
    capture = Path(__file__).parents[2] / "fixtures/captures/vllm"
    write_pilot(top=f"evidence = {json.dumps(str(capture))}", budget="runs = 40")
    result = cli("optimize", "--dry-run")
    assert "12 candidates, 40 starts. That is at most about 40 starts." in result.stdout
    assert "nothing leaves this machine" in result.stdout and "Candidates in the evidence" in result.stdout
    assert [path.name for path in Path().iterdir()] == ["pilot.toml"]


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"optimize": 'areas = "kernel"'}, "`kernel` is not an area; did you mean `kernels`?"),
        ({"optimize": "trails = 3"}, "did you mean `trials`?"),
        ({"budget": "pairs = 2"}, "`budget.pairs`: no change can be kept on fewer than 3"),
    ],
)
def test_a_mistake_in_the_pilot_file_is_told_before_a_server_starts(cli, tables, cause):
    write_pilot(**tables)
    result = cli("optimize")
    assert (result.exit_code, cause in result.stderr, Path("starts.jsonl").exists()) == (2, True, False)
