"""Asks one server for tokens, scores and answers, and refuses a reply that is not whole."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from horus_rules.engines.scoring import DIALECTS, TOP, Body, Dialect, Position
from horus_rules.errors import HorusError
from horus_rules.lab.capture.server import Server, refusal
from horus_rules.masking import Masker

_NOT_A_NUMBER = re.compile(r"not JSON compliant|\bnan\b", re.IGNORECASE)  # vLLM cannot write such a reply
_ROUNDING = 0.01  # how far above zero a log-probability may be
_SHOWN = 300  # characters of a refusal


class _Refused(HorusError):
    def __init__(self, message: str, text: str) -> None:
        super().__init__(message)
        self.is_for_nan = bool(_NOT_A_NUMBER.search(text))


@dataclass(frozen=True)
class Client:
    server: Server
    dialect: Dialect
    timeout: float  # for each request
    model: str
    context: int | None

    @classmethod
    async def of(cls, server: Server, engine: str, timeout: float) -> Self:
        card = ((await server.document("/v1/models", timeout)).get("data") or [{}])[0]
        if "id" not in card:
            raise HorusError(f"The quality probe found no model at {server.url}/v1/models. See its log.")
        flags = server.description.effective
        stated = [card.get("max_model_len"), flags.get("max_model_len"), flags.get("max_req_input_len")]
        context = min((int(each) for each in map(str, stated) if each.isdecimal()), default=None)
        return cls(server, DIALECTS[engine], timeout, card["id"], context)

    async def tokenize(self, text: str, starts_prompt: bool = True) -> list[int]:
        reply = await self._post("/tokenize", {"prompt": text, "add_special_tokens": starts_prompt})
        with _reading("/tokenize", "tokens"):
            return [int(token) for token in reply["tokens"]]

    async def score(self, tokens: Sequence[int], last: int) -> list[Position]:
        body = self.dialect.scoring(tokens, last)
        rows = await self._positions(
            body, lambda reply: self.dialect.scored(reply, tokens, last), tokens[-last:]
        )
        if [row.token for row in rows] != list(tokens[-last:]):
            raise HorusError("The server scored other tokens than it was sent. Does it truncate prompts?")
        return rows

    async def generate(self, tokens: Sequence[int], count: int) -> list[Position]:
        body = self.dialect.generating(tokens, count)
        return await self._positions(body, self.dialect.generated, [0] * count)

    async def complete(self, prompt: str | list[int], tokens: int) -> str:
        reply = await self._post(
            "/v1/completions", {"prompt": prompt, "max_tokens": tokens, "temperature": 0}
        )
        with _reading("/v1/completions", "text"):
            return str(reply["choices"][0]["text"])

    async def chat(self, messages: Sequence[Body], tokens: int) -> str:
        body = {"messages": messages, "max_tokens": tokens, "temperature": 0}
        reply = await self._post("/v1/chat/completions", body)
        with _reading("/v1/chat/completions", "message"):
            content = reply["choices"][0]["message"].get("content")  # null if it never stopped thinking
        return str(content or "")

    async def _positions(
        self, body: Body, read: Callable[[Body], list[Position]], stand_ins: Sequence[int]
    ) -> list[Position]:
        try:
            reply = await self._post(self.dialect.route, body)
        except _Refused as refused:
            if not refused.is_for_nan:
                raise
            return [Position(token, None, dict.fromkeys(range(TOP))) for token in stand_ins]
        with _reading(self.dialect.route, "log-probabilities for some or all tokens"):
            rows = read(reply)
            whole = sum(len(row.top) >= TOP for row in rows)
            highest = max((value or 0 for row in rows for value in row.top.values()), default=0)
        if not whole == len(rows) == len(stand_ins):
            raise HorusError(
                f"The server gave the {TOP} likeliest tokens at {whole} of {len(stand_ins)} positions, so "
                "quality cannot be judged. Check its limits on output, and that its kind of speculation "
                "returns log-probabilities."
            )
        if highest > _ROUNDING:
            raise HorusError("The server gives logits for log-probabilities. Leave out --logprobs-mode.")
        return rows

    async def _post(self, route: str, body: Body) -> Body:
        named = body if route == "/generate" else body | {"model": self.model}
        status, text = await self.server.ask(route, self.timeout, named)
        if status != 200:
            words = Masker([self.server.api_key or ""]).text(text).split()
            said = f": {' '.join(words)[:_SHOWN]}" if status and words else ""
            raise _Refused(f"The quality probe failed: {refusal(route, status, text)}{said}", text)
        with _reading(route, "JSON"):
            return dict(json.loads(text))


@contextmanager
def _reading(route: str, what: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError):
        raise HorusError(
            f"The reply from {route} has no {what}, so quality cannot be judged. Check that the engine "
            "itself answers there, and that its flags allow them."
        ) from None
