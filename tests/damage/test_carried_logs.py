"""Real engines' logs, put through made-up copies of what carries them in production."""

import json
import os
from threading import Thread

import pytest
from typer.testing import CliRunner

from horus_rules.cli.main import app
from tests.conftest import ROOT
from tests.records.reading import read_written

MOMENT = "2026-03-01T10:00:00.123456789Z"
ENDING = "Traceback (most recent call last):\nRuntimeError: NCCL error\nKilled\n"


def log_of(engine):
    """Without its orderly shutdown, and with a crash, whose lines have no stamp to find them by."""
    lines = (ROOT / f"fixtures/captures/{engine}/server-0/server.log").read_text().split("\n")
    last = max(number for number, line in enumerate(lines) if " HTTP/1.1" in line)
    return "".join(f"{line}\n" for line in lines[:last]) + ENDING


def parts(line, size=1000):
    """Each with whether the line goes on."""
    return [(line[at : at + size], at + size < len(line)) for at in range(0, len(line) or 1, size)]


def record(**fields):
    return json.dumps(fields, separators=(",", ":")) + "\n"


CARRIERS = {
    "docker logs -t": lambda line: f"{MOMENT} {line}\n",
    "docker compose": lambda line: f"server-1  | {line}\n",
    "docker's file": lambda line: "".join(
        record(log=part + "\n" * (not more), stream="stderr", time=MOMENT) for part, more in parts(line)
    ),
    "kubectl": lambda line: f"[pod/server-0/main] {MOMENT} {line}\n",
    "a node's file": lambda line: "".join(
        f"{MOMENT} stderr {'FP'[more]} {part}\n" for part, more in parts(line)
    ),
    "journalctl": lambda line: f"Mar 01 10:00:00 gpu-7 python3[4242]: {line}\n",
    "journalctl -o short-iso": lambda line: f"2026-03-01T10:00:00+01:00 gpu-7 vllm[4242]: {line}\n",
    "journalctl -o json": lambda line: record(
        _PID="4242", MESSAGE=line if line.isascii() else [*line.encode()], __CURSOR="s=1"
    ),
    "ray": lambda line: f"\x1b[36m(ServeReplica:llm pid=7, ip=10.0.0.1)\x1b[0m {line}\n",
    "a web page": lambda line: line.replace(" ", "\xa0") + "\n",
    "a crash": lambda line: f"\0\0{line}\0\n",
    "windows": lambda line: f"{line}\r\n",
}


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_a_carried_log_reads_as_the_clean_one(tmp_path, engine):
    log = log_of(engine)
    (clean,) = read_written(tmp_path, log)
    assert len(clean.effective) > 30 and "crashed while serving: `RuntimeError: NCCL" in clean.warnings[0]
    for name, carry in CARRIERS.items():
        text = "".join(map(carry, log.split("\n")[:-1]))
        (found,) = read_written(tmp_path, text.encode("utf-16" if name == "windows" else "utf-8"))
        assert vars(found) == vars(clean), name


def check(*arguments, piped=None):
    return CliRunner().invoke(app, ["check", *arguments, "--ignore=*", "--format=json"], input=piped)


def test_a_log_on_standard_input_or_through_a_pipe(tmp_path):
    path = ROOT / "fixtures/captures/vllm/server-0/server.log"
    piped = json.loads(check("-", piped=path.read_bytes()).stdout)
    assert piped["inputs"] == [{"path": "-", "kind": "log"}]
    assert piped["run"]["engine"] == "vllm" and piped["run"]["kv_tokens"] > 0

    os.mkfifo(pipe := tmp_path / "pipe")
    Thread(target=pipe.write_bytes, args=[path.read_bytes()], daemon=True).start()
    through = json.loads(check(str(pipe)).stdout)
    assert (through["inputs"][0]["path"], through["run"]) == (str(pipe), piped["run"])


def test_nothing_on_standard_input():
    result = check("-", piped=b"")
    assert result.exit_code == 2 and result.stderr.startswith("error: standard input: the file is empty")
