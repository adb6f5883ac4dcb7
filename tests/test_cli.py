import contextlib
import json
import os
import pty
import shutil
import subprocess
import sys

import pytest

import horus_rules
from fixtures.synthetic import Fault, Scenario, simulate, write_nsight
from tests.traces import Trace


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    run = simulate(Scenario(fault=Fault.LAUNCH_BOUND, decode_steps=8, layers=4))
    return write_nsight(run, tmp_path_factory.mktemp("cli") / "slow.sqlite")


def test_the_json_contract(cli, slow):
    result = cli("check", slow, "--format", "json")
    report = json.loads(result.stdout)
    assert (result.exit_code, result.stderr) == (0, "")
    assert report == horus_rules.check(slow).model_dump()
    assert (report["schema"], report["inputs"]) == (1, [{"path": str(slow), "kind": "nsys"}])
    (device,) = report["devices"]
    for found, keys in [
        (report["run"], "engine version model kv_tokens"),
        (device, "rank name trace focus ledger_ns steps"),
        (device["trace"], "kernel_count kernel_time_ns busy_ns window_ns"),
        (device["focus"], "start_ns window_ns busy_ns reason"),
        (device["steps"], "prefill decode mixed"),
        (report["metrics"]["busy_share"], "value unit definition basis"),
        (report["findings"][0], "rule area status message bound basis confidence ranks evidence remedies"),
        (report["cleared"][0], "rule area message"),
        (report["needs"][0], "rule area missing how"),
    ]:
        assert set(keys.split()) <= set(found)


def test_the_text_report(cli, slow):
    lines = cli("check", slow).stdout.splitlines()
    text = " ".join(" ".join(lines).split())
    assert len(lines) <= 60 and max(map(len, lines)) <= 100
    for expected in (
        "SYNTHETIC",
        "rank 0 █",
        "1. The GPU waits for the host",
        "DRAFT",
        "Remove --enforce-eager",
    ):
        assert expected in text
    assert text.index("Findings") < text.index("Not a lever") < text.index("Missing evidence")
    assert "The union of kernels" in cli("check", slow, "--verbose").stdout


def test_fail_above(cli, slow):
    percent = horus_rules.check(slow).findings[0].bound * 100
    assert cli("check", slow, "--fail-above", f"{percent + 0.01}%").exit_code == 0
    result = cli("check", slow, "--fail-above", f"{percent - 0.01}%", "--format", "json")
    assert result.exit_code == 1 and json.loads(result.stdout)["findings"]


def test_an_empty_capture_cannot_pass_a_gate(cli, tmp_path):
    path = Trace().write(tmp_path / "t.json")
    result = cli("check", path)
    assert result.exit_code == 0 and "no GPU activity" in result.stdout and "Not a lever" not in result.stdout
    assert cli("check", path, "--fail-above", "5%").exit_code == 2


def test_query(cli, slow):
    result = cli("query", slow, "-e", "run.window", "--window", "1ms:3.5ms", "--format", "json")
    assert json.loads(result.stdout) == {"value": 2_500_000, "unit": "ns"}
    assert cli("query", slow, "-e", "run.window", "--window", ":3.5ms").stdout == "3.5 ms\n"
    assert "more; --format json" in cli("query", slow, "-e", "kernels").stdout


def test_text_from_a_trace_stays_text(cli, tmp_path):
    trace = Trace(deviceProperties=[{"id": 0, "name": "[/red]\x1b[2J"}])
    trace.kernel("[bold]:smile:\x1b]0;title\x07", 1000, 5)
    path = trace.write(tmp_path / "[blink].json")
    for result in (cli("check", path), cli("query", path, "-e", "kernels")):
        assert "[bold]:smile:\\x1b" in result.stdout and "\x1b" not in result.stdout


def test_an_ascii_terminal_gets_an_ascii_bar(slow):
    command = [sys.executable, "-m", "horus_rules", "check", slow]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert b"rank 0 ###" in output


def test_progress_goes_to_a_terminal_on_standard_error(slow, tmp_path):
    script = "from horus_rules.cli import main, progress; progress._PATIENCE_SECONDS = 0; main.main()"
    screen, terminal = pty.openpty()
    unread = shutil.copy(slow, tmp_path)
    command = [sys.executable, "-c", script, "check", unread, "--format", "json"]
    environment = os.environ | {"TERM": "xterm", "TTY_INTERACTIVE": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # the other end closing
            while more := os.read(screen, 4096):
                shown += more
        assert json.load(process.stdout)["schema"] == 1
    os.close(screen)
    assert b"Reading slow.sqlite" in shown
