"""Makes up prompts: random token ids, and look-alikes of real prompts for a warm-up."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from horus_rules.errors import HorusError
from horus_rules.lab.load.workload import Conversation, Tokens, Workload

# Above the special tokens that some vocabularies start with, and inside any real model's.
_TOKEN_IDS = (1_000, 10_000)
_WORD = re.compile(r"\s*\S{1,12}")  # bounded, for scripts that have no spaces


def random_tokens(count: int, random: np.random.Generator) -> Tokens:
    return random.integers(*_TOKEN_IDS, size=count, dtype=np.int32)


def synthetic(workload: Workload, random: np.random.Generator) -> list[Conversation]:
    length = workload.input_tokens or 256
    if workload.shared_prefix > length:
        raise HorusError(
            f"The shared prefix ({workload.shared_prefix} tokens) is part of the input ({length} tokens). "
            "Shorten it, or lengthen the input."
        )
    prefixes = [random_tokens(workload.shared_prefix, random) for _ in range(workload.prefixes)]
    own = length - workload.shared_prefix
    # Shuffled, or replicas taken in turn would each see only some of the prefixes.
    choices = random.permutation(workload.requests or 64) % len(prefixes)
    return [
        Conversation(
            prompt=np.concatenate([prefixes[choice], random_tokens(own, random)]),
            model=workload.model,
            max_tokens=workload.output_tokens or 128,
            fixed_output=workload.fixed_output is not False,
        )
        for choice in choices
    ]


def look_alike(conversation: Conversation, random: np.random.Generator) -> Conversation:
    """Its first turn at about the same length, with another beginning."""
    prompt = conversation.prompt
    if isinstance(prompt, str):
        prompt = _scramble(prompt, random)
    elif prompt is not None:
        prompt = random_tokens(len(prompt), random)
    messages = tuple(_scramble_field(message, "content", random) for message in conversation.messages)
    return replace(conversation, prompt=prompt, messages=messages, follow_ups=(), arrival=None)


def _scramble_field(holder: Any, key: str, random: np.random.Generator) -> Any:
    match holder.get(key) if isinstance(holder, dict) else None:
        case str(text):
            return holder | {key: _scramble(text, random)}
        case list(parts):
            return holder | {key: [_scramble_field(part, "text", random) for part in parts]}
    return holder


def _scramble(text: str, random: np.random.Generator) -> str:
    words = _WORD.findall(text)[1:]
    random.shuffle(words)
    return f"{random.integers(1000)}{''.join(words)}"
