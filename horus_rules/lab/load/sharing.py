"""How much of a load a prefix cache could serve. A server whose cache is off cannot tell."""

import json
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from horus_rules.lab.load.workload import Conversation

_TOKEN_BYTES = 4  # exact for token ids, and about right for text


def shared_prefix_share(conversations: Sequence[Conversation]) -> float:
    """The share of first-turn prompt tokens that repeat the beginning of another prompt to the same model."""
    prompts = sorted((each.model or "", _as_bytes(each)) for each in conversations)
    # In sorted order, a prompt shares no more with any earlier one than with its neighbour.
    shared = sum(_common(a, b) for (model, a), (other, b) in pairwise(prompts) if model == other)
    return shared / max(sum(len(prompt) for _, prompt in prompts), 1)


def _as_bytes(conversation: Conversation) -> bytes:
    prompt = conversation.prompt
    if prompt is None:
        contents = (message.get("content") for message in conversation.messages)
        prompt = "\n".join(each if isinstance(each, str) else json.dumps(each) for each in contents)
    return prompt.encode(errors="replace") if isinstance(prompt, str) else prompt.tobytes()


def _common(first: bytes, second: bytes) -> int:
    length = min(len(first), len(second))
    differ = np.flatnonzero(np.frombuffer(first, np.uint8, length) != np.frombuffer(second, np.uint8, length))
    return int(differ[0] if differ.size else length) // _TOKEN_BYTES * _TOKEN_BYTES
