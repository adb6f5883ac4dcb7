"""The records of one scheduler, whichever the engine. Formatting by hand costs a fraction of `json.dumps`."""

from __future__ import annotations

import json
from collections.abc import Hashable
from time import time_ns

from .journal import Journal

ALLOCATE, FREE, EVICT, PREEMPT = range(4)
NONE = -1


class Steps:
    def __init__(self, journal: Journal) -> None:
        self._write = journal.write
        self.numbers: dict[Hashable, int] = {}  # of the requests that are in the engine
        self.next = 0
        self.current = NONE  # the step that is being scheduled, or whose result is being handled
        self._requests = 0

    def arrive(self, key: Hashable, name: str, prompt_tokens: int) -> None:
        self.numbers[key] = self._requests
        self._requests += 1
        self._write(f'["request",{time_ns()},{json.dumps(str(name))},{prompt_tokens:d}]')

    def finish(self, request: int, output_tokens: int, cached_tokens: int) -> None:
        self._write(f'["finish",{request},{time_ns()},{output_tokens:d},{cached_tokens:d}]')

    def kv(self, request: int, action: int, tokens: int) -> None:
        self._write(f'["kv",{time_ns()},{self.current},{request},{action},{tokens:d}]')

    def begin(
        self,
        start: int,
        waiting: int,
        prefill_tokens: int,
        kv_used: int,
        lane: int,
        changes: list[int],
        allocations: list[int] | None,
    ) -> int:
        """`changes` are pairs of request and tokens that differ from the lane's last batch, 0 for one that left.

        `allocations` are triples of request, tokens allocated and tokens evicted to make room. None says
        that each request was allocated just the tokens that it runs.
        """
        self._write(
            f'["step",{start},{waiting},{prefill_tokens:d},{kv_used:d},{lane},{changes},'
            f"{'null' if allocations is None else allocations}]"
        )
        self.next += 1
        return self.next - 1

    def end(self, step: int, drafted: int, accepted: int) -> None:
        self._write(f'["done",{step},{time_ns()},{drafted:d},{accepted:d}]')
