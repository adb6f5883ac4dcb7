"""What a user gets from the wheel and from a git URL, away from the checkout and with none of the extras."""

import asyncio
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from benchmarks.terminal import Terminal
from fixtures.synthetic import Fault, Scenario, simulate, write_nsight
from tests.conftest import ROOT

pytestmark = pytest.mark.manual
PIP = (sys.executable, "-m", "pip")


def output_of(*command):
    return subprocess.check_output(command, text=True)


def wheel(folder):
    output_of(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (file,) = folder.iterdir()
    return file.as_uri()


def git_url(folder):
    """Of a new repository, so that it has what is not yet committed, and nothing that git ignores."""
    git = ("git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    output_of(*git, "init", "--quiet")
    output_of(*git, "--work-tree", ROOT, "add", "--all")
    output_of(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "All")
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module", autouse=True)
def away_from_the_checkout(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
        monkeypatch.delenv("PYTHONPATH", raising=False)
        venv.create("venv", symlinks=True)
        run = simulate(Scenario(fault=Fault.HOST_SYNC, decode_steps=8, layers=4))
        write_nsight(run, Path("trace.sqlite"))
        yield


@pytest.fixture(scope="module", params=[wheel, git_url], ids=lambda make: make.__name__)
def program(request, tmp_path_factory):
    """The second install finds the dependencies that the first one brought."""
    pip = (*PIP, "--python", "venv")
    url = request.param(tmp_path_factory.mktemp("source"))
    output_of(*pip, "install", "--no-compile", url)
    (origin,) = Path("venv").glob("lib/*/site-packages/horus_rules-*.dist-info/direct_url.json")
    assert json.loads(origin.read_text())["url"] == url.removeprefix("git+")
    yield Path("venv/bin/horus-rules").absolute()
    output_of(*pip, "uninstall", "--yes", "horus-rules")


def test_check(program):
    report = json.loads(output_of(program, "check", "trace.sqlite", "--format", "json"))
    assert (report["findings"][0]["rule"], report["failed"]) == ("host_sync", [])


def test_explore_opens_a_trace_and_its_own_demo(program):
    with Terminal([program, "explore", "trace.sqlite"], (120, 40)) as terminal:
        terminal.until(lambda text: "host_sync" in text, patience=120)
        assert terminal.leave("q") == 0
    with Terminal([program, "explore"], (120, 40)) as terminal:
        terminal.until(lambda text: "The demo" in text, patience=120)
        terminal.press("g\r", until=lambda text: "Areas" in text)
        assert terminal.leave("q") == 0


def test_rules_test_runs_built_in_tests_and_those_of_a_new_rule(program, tmp_path):
    output_of(program, "rules", "new", "mine", "-o", tmp_path)
    for chosen in (["-k", "host_sync"], [tmp_path]):
        results = json.loads(output_of(program, "rules", "test", *chosen, "--format", "json"))
        assert results["passed"] >= 2 and results["failed"] == 0


def test_mcp_checks_a_trace_and_serves_its_guides(program):
    from mcp import Client, StdioServerParameters  # slow to import, and every run collects this file

    server = StdioServerParameters(
        command=str(program), args=["mcp"], env={"XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"]}
    )

    async def replies():
        async with Client(server) as client:
            checked = await client.call_tool("check", {"inputs": ["trace.sqlite"]})
            searched = await client.call_tool("search_runbooks", {"query": "garbage collection"})
        return checked.content[0].text, searched.content[0].text

    summary, passages = asyncio.run(replies())
    assert "host_sync" in summary and "From guide allocations" in passages


def test_it_carries_its_kernels(program):
    assert len(json.loads(output_of(program, "kernels", "list", "--format", "json"))) == 9


def test_a_language_model_needs_its_extra(program, tmp_path):
    server = f'[server]\nengine = "vllm"\ncommand = [{json.dumps(sys.executable)}]\n[baseline]\nname = "ours"'
    pilot, agent = tmp_path / "pilot.toml", '[agent]\nmodel = "m"\nurl = "http://model.invalid/v1"'
    pilot.write_text(f"version = 1\n{server}")
    output_of(program, "optimize", pilot, "--dry-run")
    pilot.write_text(f"version = 1\n{server}\n{agent}")
    refused = subprocess.run([program, "optimize", pilot, "--dry-run"], capture_output=True, text=True)
    assert (refused.returncode, "horus-rules[agents]" in refused.stderr) == (2, True)
