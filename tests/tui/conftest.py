"""Runs that are loaded once, for all the tests that only look."""

import pytest
from textual.notifications import Notification

from fixtures.synthetic import Fault, Scenario, simulate, write_nsight
from horus_rules import Settings
from horus_rules.tui.chooser import DEMO
from horus_rules.tui.session import Session
from tests.conftest import ROOT


@pytest.fixture(autouse=True)
def on_any_machine(monkeypatch):
    """In colour whatever the terminal asks for, and with messages that outlast a slow test."""
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(Notification, "has_expired", False)


def loaded(*inputs, select, **options):
    session = Session(inputs, {"settings": Settings(select=select), **options})
    session.load()
    return session


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """Two ranks that wait for their host."""
    trace = tmp_path_factory.mktemp("explore") / "trace.sqlite"
    write_nsight(simulate(Scenario(fault=Fault.LAUNCH_BOUND, ranks=2, decode_steps=8, layers=2)), trace)
    session = loaded(trace, select=("launch_bound", "host_sync", "request_limit"))
    yield session
    session.close()


@pytest.fixture(scope="session")
def vllm():
    """A real capture from a CPU: steps, requests, KV allocations and flags."""
    session = loaded(ROOT / "fixtures/captures/vllm", select=("launch_bound", "request_limit"))
    yield session
    session.close()


ENGINE = {
    "version.py": '__version__ = "0.32.0"\n',
    "engine/arg_utils.py": """\
class EngineArgs:
    def add_cli_args(parser):
        # A stand-in for the engine.
        parser.add_argument("--async-scheduling", action="store_true")

    def create_engine_config(self):
        if self.async_scheduling:
            return ["[red]overlapped[/]"]
""",
}


def write_engine(folder):
    for name, text in ENGINE.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """Synthetic, with a log and the recorder's output, and a stand-in for the engine's source."""
    source = write_engine(tmp_path_factory.mktemp("engine") / "vllm")
    rules = ("scheduler_gaps", "exposed_collectives", "throttled_clocks", "request_limit")
    session = loaded(DEMO, select=rules, engine_source=source)
    yield session
    session.close()
