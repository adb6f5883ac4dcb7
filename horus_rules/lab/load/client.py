"""Sends a plan's requests, at a fixed concurrency or at their arrival times, and records their timings."""

import asyncio
import itertools
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from horus_rules.errors import HorusError
from horus_rules.ingest.records.client import CANCELLED, Run, Timing, request_id
from horus_rules.lab.load.clock import Clock, watch
from horus_rules.lab.load.plan import Plan
from horus_rules.lab.load.result import LoadResult
from horus_rules.lab.load.sharing import shared_prefix_share
from horus_rules.lab.load.stream import Reply, RequestError
from horus_rules.lab.load.workload import Conversation, Message
from horus_rules.masking import MASK

if TYPE_CHECKING:
    from horus_rules.lab.load.replica import Replica

OnProgress = Callable[[int, int, int], None]  # how many requests were sent, had a first token, and ended


async def run_load(
    addresses: Sequence[str],
    plan: Plan,
    *,
    api_key: str | None = None,
    on_progress: OnProgress | None = None,
    timeout: float = 600,
    result: LoadResult | None = None,
) -> LoadResult:
    """Conversations go to the addresses in turn. A request fails after `timeout` seconds of silence.

    Raises `HorusError` if a server cannot be reached at the start or lacks a model; later failures are
    counted. To keep the timings of a load that you may cancel, pass in a new `result`.
    """
    from horus_rules.lab.load.replica import Replica, open_session  # aiohttp is slow to import

    if not addresses:
        raise HorusError("There is no server to send the load to. Give its address.")
    result = result or LoadResult()
    result.shared_prefix_share = shared_prefix_share(plan.conversations)
    async with open_session(api_key, timeout) as session:
        replicas = [await Replica.connect(session, address) for address in addresses]
        try:
            await _Load(plan, replicas, result, on_progress, api_key).run()
        except ExceptionGroup as group:  # from `on_progress`
            raise group.exceptions[0] from None
    return result


class _Load:
    def __init__(
        self,
        plan: Plan,
        replicas: "list[Replica]",
        result: LoadResult,
        on_progress: OnProgress | None,
        api_key: str | None,
    ) -> None:
        self._plan, self._replicas, self._result = plan, replicas, result
        self._on_progress, self._api_key = on_progress, (api_key or "").strip()
        wanted = dict.fromkeys(conversation.model for conversation in plan.conversations)
        self._models = [{name: replica.served_name(name) for name in wanted} for replica in replicas]
        self._clock = Clock()
        self._name, self._numbers = secrets.token_hex(4), itertools.count()
        self._sent = self._first_tokens = self._finished = 0

    async def run(self) -> None:
        plan, start, cpu_before = self._plan, self._clock.now(), time.thread_time_ns()
        self._result.timings, self._result.explanations = [], {}
        self._result.run = run = Run(
            start=start,
            end=start,
            planned=plan.requests,
            replicas=len(self._replicas),
            concurrency=plan.concurrency,
            rate=None if plan.concurrency else plan.workload.rate,
            notes=list(plan.warnings),
        )
        watcher = asyncio.create_task(watch(run, self._clock))
        try:
            async with asyncio.TaskGroup() as tasks:
                if plan.concurrency:
                    queue = iter(range(len(plan.conversations)))
                    for _ in range(min(plan.concurrency, len(plan.conversations))):
                        tasks.create_task(self._work_through(queue))
                else:
                    for index, conversation in enumerate(plan.conversations):
                        due = start + (conversation.arrival or 0)
                        await self._clock.sleep_until(due)
                        tasks.create_task(self._converse(index, due))
        finally:
            watcher.cancel()
            await asyncio.wait([watcher])
            run.end, run.cpu = self._clock.now(), time.thread_time_ns() - cpu_before

    async def _work_through(self, queue: Iterator[int]) -> None:
        for index in queue:
            await self._converse(index, None)

    async def _converse(self, index: int, due: int | None) -> None:
        conversation, replica = self._plan.conversations[index], index % len(self._replicas)
        history, answer = list(conversation.messages), None
        for turn in range(conversation.turns):
            timing = Timing(
                id=request_id(self._name, next(self._numbers)),
                conversation=index,
                turn=turn,
                replica=replica,
                model=self._models[replica][conversation.model],
                sent=self._clock.now(),
                due=None if turn else due,
                fixed_tokens=conversation.max_tokens if conversation.fixed_output else None,
            )
            if turn and answer is None:
                timing.error, timing.end = "earlier turn failed", timing.sent
                self._result.timings.append(timing)
                continue
            if turn:
                history += [{"role": "assistant", "content": answer}, conversation.follow_ups[turn - 1]]
            answer = await self._ask(timing, *_request(conversation, history))

    async def _ask(self, timing: Timing, route: str, body: dict[str, Any]) -> str | None:
        """Fills in and records `timing`. Returns the reply's text, or None if there is none."""
        replica, now = self._replicas[timing.replica], self._clock.now
        payload = replica.encode(body | {"model": timing.model}, timing.id)
        reply = Reply(lambda: self._advance(first_tokens=1))
        self._advance(sent=1)
        timing.sent, timing.error = now(), CANCELLED
        try:
            await replica.post(route, payload, timing.id, reply, now)
            timing.error = None
        except RequestError as error:
            timing.error = error.cause
            words = error.explanation.replace(self._api_key, MASK) if self._api_key else error.explanation
            self._result.explanations.setdefault(error.cause, " ".join(words.split())[:500])
        finally:
            usage, timing.end = reply.usage, now()
            timing.set_chunks(reply.chunk_times)
            timing.input_tokens, timing.output_tokens = usage.prompt_tokens, usage.completion_tokens
            if usage.prompt_tokens_details:
                timing.cached_tokens = usage.prompt_tokens_details.cached_tokens
            self._result.timings.append(timing)
        self._advance(finished=1)
        return None if timing.error else "".join(reply.pieces)

    def _advance(self, sent: int = 0, first_tokens: int = 0, finished: int = 0) -> None:
        self._sent += sent
        self._first_tokens += first_tokens
        self._finished += finished
        if self._on_progress:
            self._on_progress(self._sent, self._first_tokens, self._finished)


def _request(conversation: Conversation, history: list[Message]) -> tuple[str, dict[str, Any]]:
    body = dict(conversation.options)
    if conversation.max_tokens:
        body["max_tokens"] = conversation.max_tokens
    if conversation.fixed_output:
        body["ignore_eos"] = True
    if conversation.prompt is None:
        return "/v1/chat/completions", body | {"messages": history}
    return "/v1/completions", body | {"prompt": conversation.prompt}
