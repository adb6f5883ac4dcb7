"""Sends a load to a deployment, and tells a server that hangs or dies from requests that merely fail."""

import asyncio
from collections.abc import Callable, Coroutine

from horus_rules.engines.recorder.plugin.journal import FLUSH_EVERY_S
from horus_rules.errors import HorusError
from horus_rules.lab.capture.deployment import Deployment
from horus_rules.lab.capture.server import ServerError
from horus_rules.lab.load import LoadResult, Plan, run_load

SETTLE_S = 2 * FLUSH_EVERY_S  # for the recorder to write, and the engine's counters to follow its replies


class RequestsFailed(HorusError):
    """The explanation is to show and not to save, since it may quote a prompt."""

    def __init__(self, what: str, explanation: str) -> None:
        super().__init__(what)
        self.explanation = explanation


async def send(
    deployment: Deployment, plan: Plan, result: LoadResult, tell: Callable[[int, int], None]
) -> None:
    """`tell` hears how many requests have had a first token, and how many have ended."""
    servers, options = deployment.servers, deployment.options
    key, timeout = servers[0].api_key, options.timeout

    def follow(_sent: int, first_tokens: int, finished: int) -> None:
        tell(first_tokens, finished)
        if result.timings and (last := result.timings[-1]).error == "timeout":
            silence = f"a request got nothing for {timeout:g} s ({options.prefix}timeout)"
            raise ServerError(f"the server hangs: {silence}", servers[last.replica])

    addresses = [options.router] if options.router else [server.url for server in servers]
    await run_load(addresses, plan, api_key=key, on_progress=follow, timeout=timeout, result=result)
    if not result.explanations:
        return
    for server in servers:
        if not await server.is_healthy(min(timeout, 30)):
            await asyncio.sleep(SETTLE_S)  # a process of ours says more by how it ends
            raise ServerError(f"the server at {server.url} stopped answering", server)
    if all(timing.error for timing in result.timings):
        cause, explanation = next(iter(result.explanations.items()))
        raise RequestsFailed(f"every request failed ({cause})", explanation)


async def unless_it_dies(deployment: Deployment, work: Coroutine[None, None, None]) -> None:
    task = asyncio.create_task(work)
    try:
        while not task.done():
            await asyncio.wait([task], timeout=0.1)
            deployment.check()
        task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
