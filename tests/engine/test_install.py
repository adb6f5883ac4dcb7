"""What a user gets, away from the checkout and with none of the extras."""

import asyncio
import json
import subprocess
import sys

import pytest

from fixtures.synthetic import Fault, Scenario, simulate, write_nsight
from tests.conftest import ROOT

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    venv = tmp_path_factory.mktemp("installed") / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "--quiet", ROOT], check=True)
    return venv / "bin/horus-rules"


@pytest.fixture(autouse=True)
def away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


def test_the_wheel_carries_its_rules_and_grammar(program, tmp_path):
    trace = write_nsight(simulate(Scenario(fault=Fault.HOST_SYNC)), tmp_path / "trace.sqlite")
    report = json.loads(subprocess.check_output([program, "check", trace, "--format", "json"]))
    assert report["findings"][0]["rule"] == "host_sync"


def test_it_carries_its_kernels(program):
    assert len(json.loads(subprocess.check_output([program, "kernels", "list", "--format", "json"]))) == 9


def test_it_carries_its_guides_and_serves_them(program):
    from mcp import Client, StdioServerParameters  # slow to import, and every run collects this file

    async def searched():
        async with Client(StdioServerParameters(command=str(program), args=["mcp"])) as client:
            return await client.call_tool("search_runbooks", {"query": "garbage collection"})

    assert "From guide allocations" in asyncio.run(searched()).content[0].text


def test_a_language_model_needs_its_extra(program, tmp_path):
    server = f'[server]\nengine = "vllm"\ncommand = [{json.dumps(sys.executable)}]\n[baseline]\nname = "ours"'
    (tmp_path / "pilot.toml").write_text(f"version = 1\n{server}")
    subprocess.run([program, "optimize", "--dry-run"], check=True, capture_output=True)
    (tmp_path / "pilot.toml").write_text(
        f'version = 1\n{server}\n[agent]\nmodel = "m"\nurl = "http://127.0.0.1:1/v1"'
    )
    refused = subprocess.run([program, "optimize", "--dry-run"], capture_output=True, text=True)
    assert (refused.returncode, "horus-rules[agents]" in refused.stderr) == (2, True)
