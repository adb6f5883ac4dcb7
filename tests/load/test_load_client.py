import asyncio
import json
import socket
import time
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from fixtures.fake_server import FakeServer
from horus_rules.errors import HorusError
from horus_rules.ingest.records.client import read_timings
from horus_rules.lab.load import LoadResult, Workload, prepare, run_load, write_timings
from horus_rules.lab.load.stream import Reply

TOKEN = {"choices": [{"text": "a"}]}


def load(*servers, options=None, **settings):
    async def main():
        async with AsyncExitStack() as stack:
            addresses = [await stack.enter_async_context(server.serving()) for server in servers]
            return await run_load(addresses, prepare(Workload(**settings)), **(options or {}))

    return asyncio.run(main())


@pytest.fixture
def file_of(tmp_path):
    def file_of(*entries):
        path = tmp_path / "requests.jsonl"
        path.write_text("\n".join(map(json.dumps, entries)))
        return path

    return file_of


class Scripted(FakeServer):
    """Plays the events in a request's `script`; a number is a pause."""

    async def events(self, body):
        if "script" not in body:
            async for event in super().events(body):
                yield event
        for event in body.get("script", ()):
            if isinstance(event, int):
                await asyncio.sleep(event)
            else:
                yield event

    async def complete(self, request):
        body = await request.json()
        if "refuse" in body:
            return web.Response(
                status=400, text=f"{body} is too long, {request.headers.get('Authorization')}"
            )
        if "hang_up" in body:
            response = web.StreamResponse()
            await response.prepare(request)
            await response.write(f"data: {json.dumps(TOKEN)}\n\n".encode())
            request.transport.close()
            return response
        return await super().complete(request)


class Gathering(FakeServer):
    """Answers nothing until 150 requests are open, which is more than aiohttp allows by default."""

    async def events(self, body):
        while self.most_running < 150:
            await asyncio.sleep(0.02)
        async for event in super().events(body):
            yield event


def test_tokens_come_from_usage_and_gaps_from_chunks():
    server, progress = FakeServer(tokens_per_chunk=4, chunk_s=0.001), []
    options = {"on_progress": lambda *counts: progress.append(counts)}
    result = load(server, requests=6, input_tokens=11, output_tokens=12, concurrency=2, options=options)
    summary = result.summary()
    assert (summary.completed, summary.input_tokens, summary.output_tokens) == (6, 66, 72)
    assert {len(timing.gaps) for timing in result.timings} == {3}
    assert (progress[0], progress[-1], len(progress)) == ((1, 0, 0), (6, 6, 6), 18)
    assert max(sent - finished for sent, _, finished in progress) == 2
    run = result.run
    assert all(run.start <= t.sent < t.sent + sum(t.gaps) <= t.end <= run.end for t in result.timings)


def test_natural_lengths_end_where_the_model_does():
    summary = load(FakeServer(natural_tokens=3), requests=2, fixed_output=False).summary()
    assert summary.output_tokens == 6


@pytest.mark.parametrize("pace", [{"concurrency": 150}, {"rate": 5000}])
def test_nothing_limits_the_open_requests(pace):
    result = load(Gathering(), requests=150, input_tokens=1, output_tokens=1, options={"timeout": 30}, **pace)
    assert result.summary().completed == 150


def test_no_request_is_sent_before_it_is_due(file_of):
    result = load(
        FakeServer(), file=file_of({"prompt": "a", "arrival": 7}, {"prompt": "b", "arrival": 7.125})
    )
    assert sorted(timing.due - result.run.start for timing in result.timings) == [0, 125_000_000]
    assert all(timing.sent >= timing.due for timing in result.timings)


def test_a_conversation_stays_on_one_replica_and_carries_the_real_replies(file_of):
    servers = FakeServer(natural_tokens=1), FakeServer(natural_tokens=2)
    load(*servers, file=file_of({"turns": ["a", "b", "c"]}, {"turns": ["x", "y"]}))
    said = [[[m["content"] for m in body["messages"]] for body in server.received] for server in servers]
    assert said == [[["a"], ["a", " w0", "b"], ["a", " w0", "b", " w0", "c"]], [["x"], ["x", " w0 w1", "y"]]]


@pytest.mark.parametrize(("engine", "adapter"), [("vllm", "sql"), ("sglang", "fake-model:sql")])
def test_each_engine_gets_its_spelling_of_adapters_and_ids(file_of, engine, adapter):
    server = FakeServer(engine=engine, adapters=("sql",))
    result = load(server, file=file_of({"prompt": "a", "model": "sql"}, {"prompt": "b"}), concurrency=1)
    ids = [timing.id for timing in result.timings]
    assert [body["model"] for body in server.received] == [adapter, "fake-model"]
    assert [body["X-Request-Id"] for body in server.received] == ids
    assert [body.get("rid") for body in server.received] == (ids if engine == "sglang" else [None, None])


def test_an_unknown_model_stops_the_load_before_it_starts():
    server = FakeServer(engine="sglang", adapters=("sql-lora",))
    with pytest.raises(HorusError, match="did you mean `sql-lora`"):
        load(server, model="sql_lora")
    assert not server.received


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"refuse": True}, "HTTP 400"),
        ({"hang_up": True}, "cut stream"),
        ({"script": [TOKEN]}, "cut stream"),
        ({"script": [TOKEN, {"error": {"message": "died"}}, "[DONE]"]}, "error in stream"),
        ({"script": [TOKEN, {"choices": [{"finish_reason": "abort"}]}, "[DONE]"]}, "aborted by server"),
        ({"script": [TOKEN, "{broken", "[DONE]"]}, "malformed stream"),
        ({"script": ["[DONE]"]}, "empty stream"),
    ],
)
def test_a_failure_is_counted_and_enters_no_figure(file_of, fault, cause):
    result = load(Scripted(), file=file_of({"prompt": "a"} | fault, {"prompt": "b c"}))
    summary = result.summary()
    (good,) = (timing for timing in result.timings if not timing.error)
    assert (summary.completed, summary.failures) == (1, {cause: 1})
    assert (summary.input_tokens, summary.output_tokens) == (2, 8)
    assert summary.ttft.mean == summary.ttft.p99 == good.gaps[0]
    assert f"1 of 2 requests failed ({cause}: 1)" in summary.warnings[0]


def test_silence_times_out_and_ends_its_conversation(file_of):
    file = file_of({"turns": ["a", "b", "c"], "script": [TOKEN, 60]})
    summary = load(Scripted(), file=file, options={"timeout": 1}).summary()
    assert summary.failures == {"timeout": 1, "earlier turn failed": 2}
    assert summary.ttft is None


def test_a_stream_may_be_split_anywhere():
    event = json.dumps({"choices": [{"delta": {"content": "é"}}]}, ensure_ascii=False)
    reply = Reply(lambda: None)
    for moment, byte in enumerate(
        f": ping\r\n\r\ndata: {event}\r\n\r\ndata:{event}\n\ndata: [DONE]".encode()
    ):
        reply.feed(bytes([byte]), moment)
    reply.close(999)
    assert reply.pieces == ["é", "é"]


def test_a_cancelled_load_keeps_what_ended(file_of):
    result = LoadResult()
    file = file_of({"prompt": "a"}, {"prompt": "b", "script": [TOKEN, 60]}, {"prompt": "c"})

    async def main():
        def stop_at_the_second(_, first_tokens, __):
            if first_tokens == 2:
                task.cancel()

        async with Scripted().serving() as address:
            plan = prepare(Workload(file=file, concurrency=1))
            task = asyncio.create_task(
                run_load([address], plan, on_progress=stop_at_the_second, result=result)
            )
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(main())
    summary = result.summary()
    assert (summary.completed, summary.failed, summary.cancelled) == (1, 0, 1)
    assert "stopped after 1 of 3" in summary.warnings[0]


def test_a_blocked_client_says_so(file_of):
    file = file_of({"prompt": "a", "arrival": 0}, {"prompt": "b", "arrival_ms": 20})
    result = load(FakeServer(), file=file, options={"on_progress": lambda *_: time.sleep(0.1)})
    (warning,) = result.summary().warnings
    assert "late, by up to" in warning
    assert "event loop ran late" in warning


def test_the_file_has_no_text_and_no_key(file_of, tmp_path):
    file = file_of({"prompt": "private words"}, {"prompt": "private words", "refuse": True})
    result = load(Scripted(api_key="sk-secret"), file=file, options={"api_key": "sk-secret"})
    write_timings(result, path := tmp_path / "client.jsonl")
    assert path.read_text().startswith('{"format":"horus-client","version":1,')
    assert not any(word in path.read_text() for word in ("private", "w0", "sk-secret"))
    assert LoadResult(*read_timings(path)).summary() == result.summary()
    assert result.explanations["HTTP 400"].endswith("is too long, Bearer ***")


def test_a_missing_key_is_named():
    with pytest.raises(HorusError, match="API key"):
        load(FakeServer(api_key="sk-secret"))


def test_a_proxy_in_the_environment_is_not_used(monkeypatch):
    server, proxy = FakeServer(), FakeServer()

    async def main():
        async with server.serving() as address, proxy.serving() as proxy_address:
            for name in ("no_proxy", "NO_PROXY"):
                monkeypatch.delenv(name, raising=False)
            monkeypatch.setenv("http_proxy", proxy_address)
            await run_load([f"{address}/v1/"], prepare(Workload(requests=1)))

    asyncio.run(main())
    assert (len(server.received), proxy.received) == (1, [])


def test_a_server_that_is_not_there():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(HorusError, match="does not answer"):
            asyncio.run(run_load([f"127.0.0.1:{unheard.getsockname()[1]}"], prepare(Workload())))
