"""The SDK is imported on use, since every worker collects these tests and few run them."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from fixtures.synthetic import Scenario, simulate, write_config, write_nsight
from horus_rules.agents.replies import LIMIT
from tests.conftest import ROOT


class Agent:
    """The SDK's client, for tests that do not await. It holds every reply to the bound."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def __call__(self, tool, **arguments):
        return self._text(tool, arguments, is_error=False)

    def refused(self, tool, **arguments):
        return self._text(tool, arguments, is_error=True)

    def _text(self, tool, arguments, is_error):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        (content,) = result.content
        assert result.is_error == is_error, content.text
        assert len(content.text) <= LIMIT and "Traceback" not in content.text
        return content.text


@pytest.fixture
def connect():
    from anyio.from_thread import start_blocking_portal
    from mcp import Client

    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())
        yield lambda server, **options: Agent(
            portal, stack.enter_context(portal.wrap_async_context_manager(Client(server, **options)))
        )


@pytest.fixture
def serve(connect):
    from horus_rules.mcp.desk import Desk
    from horus_rules.mcp.server import Server

    return lambda mode="auto", **desk: connect(Server(Desk(**desk)), mode=mode)


@pytest.fixture
def agent(serve):
    return serve()


@pytest.fixture(scope="session")
def trace(tmp_path_factory):
    path, scenario = tmp_path_factory.mktemp("mcp") / "trace.sqlite", Scenario(decode_steps=8, layers=2)
    write_nsight(run := simulate(scenario), path)
    write_config(run, path.with_name("config.json"))
    return str(path)


@pytest.fixture(autouse=True)
def in_its_own_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HORUS_LOCKS", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # the machine's own GPUs are not the tests' to lock
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name
