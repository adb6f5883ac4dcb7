"""What differs between the engines in giving log-probabilities: the route, the request and the reply."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

TOP = 5  # the likeliest tokens asked for at each position
Body = dict[str, Any]

# Every setting is spelled out, or a model's own generation_config.json would narrow the sampling.
_PLAIN_SAMPLING = {
    "temperature": 1.0,
    "top_p": 1.0,
    "top_k": -1,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "ignore_eos": True,
}


class Position(NamedTuple):
    """A log-probability is None where the server's was not a number."""

    token: int
    logprob: float | None
    top: Mapping[int, float | None]  # at least the likeliest TOP, in any order


class Dialect(ABC):
    route: str

    @abstractmethod
    def scoring(self, tokens: Sequence[int], last: int) -> Body:
        """Asks how likely the `last` tokens are, computed by prefill and never read from a cache."""

    @abstractmethod
    def scored(self, reply: Body, tokens: Sequence[int], last: int) -> list[Position]: ...

    @abstractmethod
    def generating(self, tokens: Sequence[int], count: int) -> Body:
        """Asks for tokens drawn from the model's whole distribution, each with its log-probabilities."""

    @abstractmethod
    def generated(self, reply: Body) -> list[Position]: ...


class _Vllm(Dialect):
    route = "/v1/completions"

    def scoring(self, tokens: Sequence[int], last: int) -> Body:
        return {"prompt": tokens, "max_tokens": 1, "temperature": 0, "prompt_logprobs": TOP}

    def scored(self, reply: Body, tokens: Sequence[int], last: int) -> list[Position]:
        rows = reply["choices"][0]["prompt_logprobs"]
        positions = []
        for token, row in list(zip(tokens, rows, strict=True))[-last:]:
            top = {int(other): entry["logprob"] for other, entry in row.items()}
            positions.append(Position(token, top[token], top))
        return positions

    def generating(self, tokens: Sequence[int], count: int) -> Body:
        # No seed: it changes the sampler's path, and on a CPU it crashes vLLM when the prefill is chunked.
        asked = {"prompt": tokens, "max_tokens": count, "logprobs": TOP}
        return asked | _PLAIN_SAMPLING | {"return_tokens_as_token_ids": True}

    def generated(self, reply: Body) -> list[Position]:
        given = reply["choices"][0]["logprobs"]
        rows = zip(given["tokens"], given["token_logprobs"], given["top_logprobs"], strict=True)
        return [
            Position(_id(token), logprob, {_id(other): value for other, value in top.items()})
            for token, logprob, top in rows
        ]


class _Sglang(Dialect):
    route = "/generate"

    def scoring(self, tokens: Sequence[int], last: int) -> Body:
        start = len(tokens) - last - 1  # this position gets no score; those before it may come from the cache
        sampling = {"max_new_tokens": 1, "temperature": 0}
        return self._body(tokens, sampling) | {"logprob_start_len": start}

    def scored(self, reply: Body, tokens: Sequence[int], last: int) -> list[Position]:
        return self._positions(reply, "input", slice(-last, None))

    def generating(self, tokens: Sequence[int], count: int) -> Body:
        return self._body(tokens, _PLAIN_SAMPLING | {"max_new_tokens": count})

    def generated(self, reply: Body) -> list[Position]:
        return self._positions(reply, "output", slice(None))

    def _body(self, tokens: Sequence[int], sampling: Body) -> Body:
        asked = {"input_ids": tokens, "sampling_params": sampling}
        return asked | {"return_logprob": True, "top_logprobs_num": TOP}

    def _positions(self, reply: Body, side: str, part: slice) -> list[Position]:
        info = reply["meta_info"]
        rows = zip(info[f"{side}_token_logprobs"][part], info[f"{side}_top_logprobs"][part], strict=True)
        return [Position(own[1], own[0], {entry[1]: entry[0] for entry in top}) for own, top in rows]


def _id(token: str) -> int:
    return int(token.removeprefix("token_id:"))


DIALECTS: dict[str, Dialect] = {"vllm": _Vllm(), "sglang": _Sglang()}
