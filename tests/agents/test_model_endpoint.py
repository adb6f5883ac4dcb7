"""Talks with a stand-in for an OpenAI-compatible server, on loopback."""

import json
import socket
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import ValidationError

from horus_rules.agents.model import consult, require
from horus_rules.errors import HorusError
from horus_rules.lab.verify.pilot_agent import AgentTable
from tests.agents.talks import SECRET, briefing_in, proposing, talk, transcript

KEY = "the-key-of-our-endpoint"
HANG = object()
GOOD = proposing("patch", edits=[{"file": "step.py", "old": "ids[0]", "new": "ids[-1]"}])
READ = ("read_source", {"path": "step.py"})


def reply(*calls, usage=(100, 10), text=None, finish="stop"):
    listed = [
        {"id": f"call{at}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for at, (name, given) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": text, "tool_calls": listed or None}
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
    body["choices"] = [{"index": 0, "message": message, "finish_reason": finish}]
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return 200, json.dumps(body)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        server.requests.append(({k.lower(): v for k, v in self.headers.items()}, json.loads(body)))
        answer = server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]
        if answer is HANG:
            server.over.wait()
            return
        self.send_response(answer[0])
        self.send_header("Content-Type", "application/json")
        self.send_header("Location", "/elsewhere")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(answer[1].encode())


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.over = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.over.set()
        server.shutdown()


@pytest.fixture
def ask(server, tmp_path):
    def ask(*replies, **table):
        server.replies = [*replies]
        table = {"model": "m", "url": f"http://127.0.0.1:{server.server_port}/v1"} | table
        return consult(briefing_in(tmp_path), AgentTable.model_validate(table), tmp_path / "campaign")

    return ask


@pytest.fixture
def closed_url():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def test_only_the_named_key_is_sent_and_only_to_the_url(ask, server, tmp_path, monkeypatch, closed_url):
    ambient = dict.fromkeys(("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID"), "ambient")
    ambient |= {"OPENAI_CUSTOM_HEADERS": "Authorization: Bearer ambient\nX-Team: ambient"}
    ambient |= {"OPENAI_BASE_URL": closed_url, "http_proxy": closed_url, "no_proxy": "", "OUR_API_KEY": KEY}
    for name, value in ambient.items():
        monkeypatch.setenv(name, value)
    reached = set()
    connect = socket.socket.connect
    monkeypatch.setattr(socket.socket, "connect", lambda own, to: reached.add(to) or connect(own, to))

    advice = ask(reply(READ), reply(GOOD), reply(text="Done."), request={"seed": 7})
    assert len(advice.proposals) == 1 and reached == {("127.0.0.1", server.server_port)}
    assert (advice.consultation.turns, advice.consultation.tokens) == (3, 330)
    headers, body = server.requests[-1]
    assert "authorization" not in headers and "ambient" not in str(headers) and body["seed"] == 7
    assert "ids[0]" in str(body) and SECRET not in str(body) and "hunter2" not in str(body)

    advice = ask(reply(text=KEY), key_variable="OUR_API_KEY"), ask((401, KEY), key_variable="OUR_API_KEY")
    assert server.requests[-1][0]["authorization"] == f"Bearer {KEY}"
    assert KEY not in str([advice, *(transcript(tmp_path / "campaign", each) for each in advice)])


@pytest.mark.parametrize(
    ("fault", "ended"),
    [
        ((500, "overloaded"), "500"),
        ((307, ""), "307"),
        ((200, "<html>"), "The endpoint failed."),
        ((200, '{"choices": []}'), "The endpoint failed."),
        (reply(text="and so", finish="length"), "cut short"),
    ],
)
def test_a_fault_ends_the_talk_and_earlier_proposals_stand(ask, tmp_path, fault, ended):
    advice = ask(reply(GOOD), fault)
    assert len(advice.proposals) == 1 and ended in advice.consultation.ended
    assert transcript(tmp_path / "campaign", advice)[-1]["ended"] == advice.consultation.ended


def test_an_endpoint_that_hangs_or_is_down(ask, closed_url, monkeypatch):
    assert "gave no reply in 50 ms" in ask(HANG, timeout="50ms").consultation.ended
    monkeypatch.setattr("openai._base_client.BaseClient._calculate_retry_timeout", lambda *_, **__: 0)
    down = ask(url=closed_url).consultation
    assert down.turns == 0 and "Connection" in down.ended


def test_limits_hold_whatever_the_endpoint_reports(ask, server):
    talked = ask(reply(*[READ] * 50), turns=2).consultation
    assert (talked.turns, talked.ended) == (2, "It reached its limit of 2 turns.")
    messages = server.requests[-1][1]["messages"]
    assert sum("ids[0]" in str(each["content"]) for each in messages) == 12
    assert "near your limits" in messages[-1]["content"]

    for usage in (None, (0, 0), (3000, 10)):
        server.requests.clear()
        talked = ask(reply(READ, usage=usage), tokens=10_000).consultation
        assert 1 < talked.turns < 5 and 5000 < talked.tokens <= 10_000 and "10,000 tokens" in talked.ended
        assert server.requests[-1][1]["max_completion_tokens"] < 5000


def test_ctrl_c_ends_it_and_the_transcript_stays(tmp_path):
    def interrupt(proposal):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        talk(replace(briefing_in(tmp_path), vet=interrupt), tmp_path, GOOD)
    *_, last = (tmp_path / "transcripts/round-1-host.jsonl").read_text().splitlines()
    assert json.loads(last)["ended"] == "It was interrupted."


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({}, "needs the `url`"),
        ({"url": "localhost:8000"}, "write it as"),
        ({"url": "http://127.0.0.1:port/v1"}, "Port"),
        ({"url": "http://me:word@127.0.0.1/v1"}, "hold no key"),
        ({"url": "http://127.0.0.1/v1", "key-variable": "sk-123"}, "and not the key"),
        ({"url": "http://127.0.0.1/v1", "key-variable": "OURS"}, "end its name with"),
        ({"url": "http://127.0.0.1/v1", "key-variable": "UNSET_API_KEY"}, "is not set"),
        ({"url": "http://127.0.0.1/v1", "provider": "openai"}, "not both"),
        ({"provider": "openai"}, "needs `key-variable`"),
        ({"provider": "nobody", "key-variable": "OUR_API_KEY"}, "`agent.provider` cannot be used"),
    ],
)
def test_a_table_that_cannot_work_is_refused(table, message, monkeypatch):
    monkeypatch.setenv("OUR_API_KEY", KEY)
    with pytest.raises((HorusError, ValidationError), match=message):
        require(AgentTable.model_validate({"model": "m"} | table))


def test_a_hosted_provider_gets_the_named_key(monkeypatch):
    from horus_rules.agents.model.endpoint import model_of

    monkeypatch.setenv("OUR_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "ambient")
    assert (
        model_of(AgentTable(model="m", provider="openai", key_variable="OUR_API_KEY")).client.api_key == KEY
    )


def test_this_machine_is_known_by_the_address_that_an_engine_prints():
    from horus_rules.agents.model.endpoint import is_local

    hosts = ("0.0.0.0", "[::1]", "localhost", "192.0.2.1", "localhost.example")
    assert [is_local(f"http://{host}:8000/v1") for host in hosts] == [True, True, True, False, False]


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "horus_rules.agents.model.endpoint", None)
    with pytest.raises(HorusError, match=r"pip install 'horus-rules\[agents\]'"):
        require(AgentTable(model="m", url="http://127.0.0.1/v1"))
