"""Runs that are loaded once, for all the tests that only look."""

import pytest

from fixtures.synthetic import Fault, Scenario, simulate, write_nsight
from horus_rules import Settings
from horus_rules.tui.session import Session
from tests.conftest import ROOT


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
