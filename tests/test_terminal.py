"""What a user meets first: doctor, completion, the version and colour."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from typer.testing import CliRunner

from horus_rules.cli.main import app


def test_doctor_tells_what_it_finds_from_what_is_missing(cli, tmp_path, monkeypatch):
    answers = {"nsys": "", "nvidia-smi": "echo '0, GPU-a, H100, 580.1'; echo '1, GPU-b, H100, 580.1'"}
    for name, script in answers.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "nsys"))
    found = {
        part["name"]: part["found"] for part in json.loads(cli("doctor", "--format", "json").stdout)["parts"]
    }
    assert (found["GPUs"], found["Nsight Systems"]) == ("2 x H100, driver 580.1", str(tmp_path / "nsys"))
    assert (found["NVML"], found["py-spy"], found["Cache"]) == (
        f"nvidia-ml-py {version('nvidia-ml-py')}",
        None,
        None,
    )
    assert bool(found["Ray"]) == bool(find_spec("ray"))
    result = cli("doctor")
    assert result.exit_code == 0 and re.search(
        r"(?s)Missing.*py-spy +Who holds the GIL.*pip install py-spy", result.stdout
    )


def test_the_shell_completes_commands_and_options():
    def completed(words):
        asked = {
            "_HORUS_RULES_COMPLETE": "complete_bash",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        return CliRunner().invoke(app, [], env=asked, prog_name="horus-rules").stdout.split()

    assert completed("horus-rules opt") == ["optimize"]
    assert completed("horus-rules check --fail") == ["--fail-above"]


def test_the_version(cli):
    assert cli("--version").stdout == f"horus-rules {version('horus-rules')}\n"


def test_no_color_takes_the_colours_off_a_terminal():
    def colours(**variables):
        ours, theirs = pty.openpty()
        code = "from horus_rules.render import layout, terminal; terminal.console().print(layout.Code('x'))"
        environment = {"TERM": "xterm-256color", "PYTHONPATH": str(Path(__file__).parents[1])} | variables
        subprocess.run([sys.executable, "-c", code], stdout=theirs, env=environment, check=True)
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as screen:
            return re.findall(rb"\x1b\[3\dm", screen.read(1000))

    assert (colours(), colours(NO_COLOR="1")) == ([b"\x1b[36m"], [])
