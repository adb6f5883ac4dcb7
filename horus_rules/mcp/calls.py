"""Runs a tool on a thread, so that the server still answers pings and hears of a cancellation."""

import inspect
import threading
import traceback
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any

import anyio
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, TextContent

from horus_rules.cancelling import cancellable
from horus_rules.errors import HorusError
from horus_rules.mcp.desk import Desk
from horus_rules.mcp.text import reply

Tool = Callable[..., str]  # of a desk and the client's arguments

_PROGRESS_SECONDS = 1


class _Cancelled(BaseException):
    """No `except Exception` on the way may take it for a damaged file."""


class _Call:
    def __init__(self, tool: Tool, desk: Desk, arguments: dict[str, Any]) -> None:
        self._tool, self._desk, self._arguments = tool, replace(desk, progress=self._advance), arguments
        self._latest, self.ended = ("", 0.0), threading.Event()

    def work(self) -> CallToolResult:
        try:
            with cancellable(self._require_wanted):
                return CallToolResult(content=[TextContent(text=self._tool(self._desk, **self._arguments))])
        except (HorusError, OSError) as error:
            return failure(str(error))
        except _Cancelled:
            return failure("The call was cancelled.")
        except Exception as error:
            traceback.print_exc()
            return failure(f"This is a bug in horus-rules ({error!r}). The server's standard error has more.")

    async def report_progress(self, context: Context) -> None:
        told = 0.0
        while True:
            await anyio.sleep(_PROGRESS_SECONDS)
            stage, done = self._latest
            if done > told:
                await context.report_progress(told := done, 1, reply(stage))

    def _advance(self, stage: str, done: float) -> None:
        self._require_wanted()
        self._latest = stage, done

    def _require_wanted(self) -> None:
        if self.ended.is_set():
            raise _Cancelled


def threaded(
    tool: Tool, desk: Desk, turn: AbstractAsyncContextManager[object]
) -> Callable[..., Awaitable[CallToolResult]]:
    """The tool as the SDK takes it. It holds `turn` until it ends or is cancelled."""

    async def handler(context: Context, **arguments: Any) -> CallToolResult:
        call = _Call(tool, desk, arguments)
        async with turn, anyio.create_task_group() as tasks:
            tasks.start_soon(call.report_progress, context)
            try:
                result = await anyio.to_thread.run_sync(call.work, abandon_on_cancel=True)
            finally:
                call.ended.set()
            tasks.cancel_scope.cancel()
        return result

    own, (_, *parameters) = inspect.signature(handler), inspect.signature(tool).parameters.values()
    signature = own.replace(parameters=[own.parameters["context"], *parameters])
    vars(handler)["__signature__"] = signature  # from which the SDK makes the input schema
    return handler


def failure(message: str) -> CallToolResult:
    return CallToolResult(
        content=[TextContent(text=reply(message, "Mend what is shown first."))], is_error=True
    )
