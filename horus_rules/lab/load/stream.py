"""Follows one stream of server-sent events: when its chunks came, what they said, and how it ended."""

from collections.abc import Callable
from typing import Any

import msgspec


class RequestError(Exception):
    def __init__(self, cause: str, explanation: str) -> None:
        self.cause, self.explanation = cause, explanation


class _Delta(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    text: str | None = None
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Details(msgspec.Struct):
    cached_tokens: int | None = None


class Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: Usage | None = None
    error: Any = None
    object: str | None = None


_decode = msgspec.json.Decoder(_Chunk).decode


class Reply:
    def __init__(self, on_first_chunk: Callable[[], None]) -> None:
        self.chunk_times: list[int] = []
        self.pieces: list[str] = []
        self.usage = Usage()
        self._on_first_chunk = on_first_chunk
        self._unfinished_line = b""
        self._finish_reason: str | None = None
        self._done = False

    def feed(self, data: bytes, now: int) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and (event := line[5:].strip()):
                self._take(event, now)

    def close(self, now: int) -> None:
        if self._unfinished_line.endswith(b"[DONE]"):
            self.feed(b"\n", now)
        if not self.chunk_times:
            raise RequestError("empty stream", "the answer was no stream, or had no token in it")
        if not (self._done or self._finish_reason):
            raise RequestError("cut stream", "the stream ended before the reply did")

    def _take(self, event: bytes, now: int) -> None:
        if event == b"[DONE]":
            self._done = True
            return
        try:
            chunk = _decode(event)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise RequestError("malformed stream", str(error)) from None
        if chunk.error or chunk.object == "error":
            raise RequestError("error in stream", event.decode(errors="replace"))
        self.usage = chunk.usage or self.usage
        if not chunk.choices:
            return
        choice = chunk.choices[0]
        if choice.finish_reason in ("abort", "error"):
            raise RequestError("aborted by server", f"the finish reason was `{choice.finish_reason}`")
        self._finish_reason = choice.finish_reason or self._finish_reason
        # As in `vllm bench serve`, any chunk with a choice counts, even one with no text.
        self.chunk_times.append(now)
        self.pieces.append(choice.text or (choice.delta and choice.delta.content) or "")
        if len(self.chunk_times) == 1:
            self._on_first_chunk()
