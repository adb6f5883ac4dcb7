"""What load to send, as the user describes it, and the conversations that it turns into."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horus_rules.errors import HorusError

Tokens = NDArray[np.int32]
Message = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Workload:
    """The requests of `file`, or else synthetic ones.

    They go at a fixed `concurrency` or a Poisson `rate`. With neither, they go at the file's own arrival
    times if it has them, and otherwise eight at a time.
    """

    file: Path | None = None
    requests: int | None = None  # 64 synthetic ones; of a file, the first so many entries, or all
    input_tokens: int | None = None  # synthetic only: 256, the shared prefix included
    output_tokens: int | None = None  # 128 if synthetic; replaces a file's own limits
    shared_prefix: int = 0  # synthetic only: tokens
    prefixes: int = 1  # synthetic only: how many different ones
    seed: int = 0
    draw: int = 0  # above 0: other synthetic prompts, or a file's later entries if it has enough
    fixed_output: bool | None = None  # ignore the end-of-text token; by default only if synthetic
    model: str | None = None  # or adapter; replaces a file's own names. By default the server's first
    concurrency: int | None = None
    rate: float | None = None  # conversations a second

    def __post_init__(self) -> None:
        least = dict.fromkeys(("requests", "input_tokens", "output_tokens", "prefixes", "concurrency"), 1)
        for name, minimum in (least | {"shared_prefix": 0, "seed": 0}).items():
            if (value := getattr(self, name)) is not None and value < minimum:
                raise HorusError(f"`{name.replace('_', ' ')}` is {value}. It must be at least {minimum}.")
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise HorusError(f"`rate` is {self.rate}. Give a number of requests a second above 0.")
        if self.rate and self.concurrency:
            raise HorusError(
                "Give a concurrency or a rate, not both: the first measures capacity, the second latency."
            )
        if self.file and (self.input_tokens or self.shared_prefix or self.prefixes > 1):
            raise HorusError(
                "An input length and prefixes describe synthetic prompts. Drop them or the file."
            )
        if self.prefixes > 1 and not self.shared_prefix:
            raise HorusError(f"{self.prefixes} prefixes need a length. Give the shared prefix's tokens.")

    def as_table(self) -> dict[str, Any]:
        """What differs from the defaults, as JSON or TOML can hold it."""
        given = {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}
        return given | ({"file": str(self.file.absolute())} if self.file else {})


@dataclass(frozen=True, kw_only=True)
class Conversation:
    """One completion of `prompt`, or a chat: `messages`, then each follow-up after the reply before it."""

    prompt: str | Tokens | None = None
    messages: tuple[Message, ...] = ()
    follow_ups: tuple[Message, ...] = ()
    model: str | None = None
    max_tokens: int | None = None
    fixed_output: bool = False
    options: dict[str, Any] = field(default_factory=dict)  # sent as they are: temperature, tools
    arrival: int | None = None  # nanoseconds

    @property
    def turns(self) -> int:
        return 1 + len(self.follow_ups)
