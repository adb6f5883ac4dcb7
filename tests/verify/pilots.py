"""Pilot files for the fake engine, and what it leaves behind."""

import json
import shlex
import sys
import time
from pathlib import Path

import psutil

FAKE = [sys.executable, "-S", str(Path(__file__).parents[1] / "fake_engine.py")]
# The command line, without the waits that a real engine's counters need.
UNSETTLED = [
    sys.executable,
    "-c",
    "from horus_rules.lab.capture import drive, run; from horus_rules.lab.verify import trial;"
    "drive.SETTLE_S = run.SETTLE_S = trial.SETTLE_S = 0.01; import horus_rules.__main__",
]
TABLES = {
    "baseline": 'name = "ours"',
    "workload": "requests = 8\nconcurrency = 4\ninput-tokens = 4\noutput-tokens = 3\nwarm-up = 1",
    "quality": "prompts = 8\nprompt-tokens = 16\noutput-tokens = 16\nlong-prompts = 0\n"
    "generated-questions = 0",
}


def write_pilot(flags="--max-num-seqs 1", engine="vllm", top="", server="", end="", **tables):
    command = json.dumps(f"{shlex.join(FAKE)} {engine} serve model {flags}")
    parts = [f"[{name}]\n{text}" for name, text in (TABLES | tables).items()]
    text = "\n".join([f"version = 1\n{top}\n[server]\ncommand = {command}\n{server}", *parts, end])
    Path("pilot.toml").write_text(text)
    return Path("pilot.toml")


def starts(folder=""):
    return [json.loads(line) for line in Path(folder, "starts.jsonl").read_text().splitlines()]


def left_running(folder=""):
    pids = {pid for start in starts(folder) for pid in start["pids"]}
    return [pid for pid in pids if is_running(pid)]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
