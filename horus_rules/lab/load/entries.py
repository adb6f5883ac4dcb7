"""Understands one entry of a workload file, in each of the spellings that people have."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np

from horus_rules.errors import HorusError
from horus_rules.lab.load.prompts import random_tokens
from horus_rules.lab.load.workload import Conversation, Message, Tokens, Workload
from horus_rules.units import MS, SECOND, US, parse_duration

_INPUT_LENGTH = ("input_tokens", "input_length")
_INPUTS = ("prompt", "prompt_token_ids", "messages", "turns", "conversations", "conversation")
_OUTPUT_LENGTH = ("max_completion_tokens", "max_tokens", "output_tokens", "output_length")
_ARRIVAL = {"arrival": SECOND, "arrival_time": SECOND, "arrival_ms": MS, "timestamp": None}
_SET_BY_THE_CLIENT = ("stream", "stream_options", "request_id", "rid")
KEYS = (*_INPUTS, *_INPUT_LENGTH, *_OUTPUT_LENGTH, *_ARRIVAL, "model", "ignore_eos", "system")

_ROLES = {"human": "user", "user": "user", "system": "system"} | dict.fromkeys(
    ("gpt", "chatgpt", "bing", "bard", "model", "assistant"), "assistant"
)
_GIVE_AN_INPUT = "Give each request a `prompt`, `messages`, `turns`, `conversations` or `input_tokens`."


class EntryError(Exception):
    def __init__(self, cause: str, next_step: str) -> None:
        self.cause, self.next_step = cause, next_step


class EntryReader:
    def __init__(self, workload: Workload, random: np.random.Generator) -> None:
        self._workload, self._random = workload, random
        self.notes: Counter[str] = Counter()  # what was changed or left out, and in how many entries

    def read(self, entry: object) -> Conversation:
        workload, fields = self._workload, _fields(entry)
        max_tokens = workload.output_tokens or _count(fields, _OUTPUT_LENGTH)
        fixed = fields.get("ignore_eos", False) if workload.fixed_output is None else workload.fixed_output
        model = workload.model or fields.get("model")
        if not isinstance(fixed, bool):
            raise EntryError("`ignore_eos` is not true or false", "Write it with no quotes.")
        if fixed and not max_tokens:
            raise EntryError("a fixed output has no length", "Add `max_tokens`, or set the output tokens.")
        if not isinstance(model, str | None):
            raise EntryError("`model` is not text", "Give the name of a served model or adapter.")
        if fields.get("n", 1) != 1:
            raise EntryError("`n` asks for several replies in one stream", "Repeat the line instead.")
        prompt, messages, follow_ups = self._prompt(fields), *self._chat(fields)
        if prompt is None and not messages:
            raise EntryError(f"there is no prompt among its keys ({', '.join(fields)})", _GIVE_AN_INPUT)
        if prompt is not None and messages:
            raise EntryError("it has both a prompt and a chat", "Keep one of them.")
        if "hash_ids" in fields:
            self.notes["`hash_ids` is not read, so these prompts share no prefix"] += 1
        return Conversation(
            prompt=prompt,
            messages=tuple(messages),
            follow_ups=tuple(follow_ups),
            model=model,
            max_tokens=max_tokens,
            fixed_output=fixed,
            options={k: v for k, v in fields.items() if k not in (*KEYS, *_SET_BY_THE_CLIENT, "hash_ids")},
            arrival=None if workload.concurrency or workload.rate else _arrival(fields),
        )

    def _prompt(self, fields: dict[str, Any]) -> str | Tokens | None:
        match fields.get("prompt_token_ids", fields.get("prompt")):
            case None if fields.keys().isdisjoint(_INPUTS) and (length := _count(fields, _INPUT_LENGTH)):
                return random_tokens(length, self._random)
            case None:
                return None
            case str(text) | [str(text)] if text:
                return text
            case [_, *_] as ids if all(type(each) is int and 0 <= each < 2**31 for each in ids):
                return np.array(ids, dtype=np.int32)
        raise EntryError("`prompt` is empty or not one prompt", "Give one text, or one list of token ids.")

    def _chat(self, fields: dict[str, Any]) -> tuple[list[Message], list[Message]]:
        """The first request's messages, and the user's later turns."""
        history = [_message(each) for each in _list(fields, "messages")]
        if "system" in fields and fields["system"] != "":
            history.insert(0, _message({"role": "system", "content": fields["system"]}))
        key = next((key for key in ("turns", "conversations", "conversation") if key in fields), None)
        if key is None:
            if (
                history[1:]
                and history[-1]["role"] == "assistant"
                and not fields.get("continue_final_message")
            ):
                self.notes["the assistant's last message is left out, for the server to write"] += 1
                history.pop()
            return history, []
        script = [_turn(each) for each in _list(fields, key)]
        asked = [message for message in script if message["role"] == "user"]
        if not asked:
            raise EntryError(f"`{key}` has no turn of the user's", "Remove the entry.")
        return [*history, *script[: script.index(asked[0]) + 1]], asked[1:]


def _fields(entry: object) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise EntryError("this is not a JSON object", _GIVE_AN_INPUT)
    try:
        msgspec.json.encode(entry)
    except UnicodeEncodeError:  # an escaped surrogate with no partner, as a cut emoji leaves
        raise EntryError(
            "its text has half of a character", "Remove the lone \\ud800-\\udfff escape."
        ) from None
    if isinstance(body := entry.get("body"), dict):  # OpenAI's batch format
        if not str(entry.get("url", "/completions")).endswith("/completions"):
            raise EntryError("its `url` is not a completion's or a chat's", "Remove such requests.")
        entry = body | {key: entry[key] for key in _ARRIVAL if key in entry}
    if isinstance(extra := entry.get("extra_body"), dict):  # as the `openai` package takes them
        entry = entry | extra | {"extra_body": None}
    return {key: value for key, value in entry.items() if value is not None}


def _list(fields: dict[str, Any], key: str) -> list[Any]:
    if not isinstance(items := fields.get(key, []), list):
        raise EntryError(f"`{key}` is not a list", "Put its messages between [ and ].")
    return items


def _message(item: Any) -> Message:
    match item:
        case {"role": str(), "content": str() | list()} | {"role": str(), "tool_calls": list()}:
            return dict(item)
    raise EntryError("a message lacks its role or content", 'Write {"role": "user", "content": "Hello"}.')


def _turn(item: object) -> Message:
    match item:
        case str(text):
            return {"role": "user", "content": text}
        case {"from": str(speaker), "value": text} | {"role": str(speaker), "content": text}:
            if not (role := _ROLES.get(speaker.strip().lower())):
                raise EntryError(
                    "a turn is not the user's, assistant's or system's", "Use `messages` for it."
                )
            return _message({"role": role, "content": text})
    raise EntryError("a turn is not understood", 'Write it as text, or {"from": "human", "value": "Hello"}.')


def _number(value: object) -> float | None:
    """Exports often write 64 as 64.0 or "64"."""
    with suppress(ValueError, OverflowError):
        if isinstance(value, int | float | str) and not isinstance(value, bool) and abs(float(value)) < 2**63:
            return float(value)
    return None


def _count(fields: dict[str, Any], keys: tuple[str, ...]) -> int | None:
    if (key := next((key for key in keys if key in fields), None)) is None:
        return None
    number = _number(fields[key])
    if number is None or not number.is_integer() or not 1 <= number <= 100_000_000:
        raise EntryError(f"`{key}` is {fields[key]!r:.40}", "Give a whole number of tokens, at least 1.")
    return int(number)


def _arrival(fields: dict[str, Any]) -> int | None:
    if (key := next((key for key in _ARRIVAL if key in fields), None)) is None:
        return None
    value = fields[key]
    if (number := _number(value)) is not None:
        # A time since the epoch shows its unit by its size. A small `timestamp` has none: tools differ.
        epoch_unit = next((unit for unit in (SECOND, MS, US, 1) if 1e18 <= number * unit < 4e18), None)
        if unit := epoch_unit or _ARRIVAL[key]:
            return round(number * unit)
        raise EntryError(
            "`timestamp` may be in seconds or milliseconds",
            "Rename it `arrival` (seconds) or `arrival_ms`, or set a concurrency or a rate.",
        )
    with suppress(HorusError):
        return parse_duration(str(value))
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(str(value).strip())
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6) * US
    raise EntryError(
        f"`{key}` is {value!r:.40}", "Give seconds, a duration such as 250ms, or an ISO 8601 time."
    )
