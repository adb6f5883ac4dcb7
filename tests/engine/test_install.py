"""What a user gets, away from the checkout and with none of the extras."""

import json
import subprocess
import sys

import pytest

from fixtures.synthetic import Fault, Scenario, simulate, write_nsight
from tests.conftest import ROOT

pytestmark = pytest.mark.engine


def test_the_wheel_carries_its_rules_and_grammar(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", ROOT], check=True)
    trace = write_nsight(simulate(Scenario(fault=Fault.HOST_SYNC)), tmp_path / "trace.sqlite")
    command = [tmp_path / "venv/bin/horus-rules", "check", trace, "--format", "json"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path))["findings"][0]["rule"] == "host_sync"
