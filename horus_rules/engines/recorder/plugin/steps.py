"""The records of one scheduler, whichever the engine. Formatting by hand costs a fraction of `json.dumps`."""

from __future__ import annotations

from itertools import filterfalse, islice
from json.encoder import encode_basestring_ascii
from time import time_ns
from typing import Any

from .journal import Journal

ALLOCATE, FREE, EVICT, PREEMPT = range(4)
NONE = -1
_NEWEST = 4


class Lane:
    """A series of similar batches, of which only the differences are written."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._batch: dict[Any, int] = {}
        self._changes: list[int] = []

    def drop(self, key: Any, request: int) -> None:
        if self._batch.pop(key, 0):
            self._changes += (request, 0)

    def advance(self, batch: dict[Any, int], numbers: dict[Any, int]) -> list[int]:
        """Pairs of a request and its tokens where those have changed, with 0 for one that left."""
        last, changes, self._changes = self._batch, self._changes, []
        # Both engines put newcomers last, and comparing whole dictionaries is far quicker than a loop.
        for items in (islice(reversed(batch.items()), _NEWEST), batch.items()):
            for key, tokens in items:
                if last.get(key) != tokens:
                    last[key] = tokens
                    changes += (numbers[key], tokens)
            if len(last) > len(batch):
                for key in list(filterfalse(batch.__contains__, last)):
                    del last[key]
                    changes += (numbers[key], 0)
            if batch == last:
                break
        return changes


class Steps:
    """A request's key is whatever the engine's batches hold, and its number is its order of arrival."""

    def __init__(self, journal: Journal) -> None:
        self._write = journal.write
        self._arrived = 0
        self.lanes = (Lane(0), Lane(1))
        self.numbers: dict[Any, int] = {}
        self.next = 0  # the step that is being scheduled
        self.handled = NONE  # the step whose result is being handled

    def arrive(self, key: Any, name: str, prompt_tokens: int) -> None:
        self.numbers[key] = self._arrived
        self._arrived += 1
        self._write(f'["request",{time_ns()},{encode_basestring_ascii(str(name))},{prompt_tokens:d}]')

    def finish(self, key: Any, output_tokens: int, cached_tokens: int) -> None:
        self._write(f'["finish",{self.numbers[key]},{time_ns()},{output_tokens:d},{cached_tokens:d}]')

    def forget(self, key: Any) -> None:
        request = self.numbers.pop(key)
        for lane in self.lanes:
            lane.drop(key, request)

    def kv(self, step: int, key: Any, action: int, tokens: int) -> None:
        if tokens:
            self._write(f'["kv",{time_ns()},{step},{self.numbers.get(key, NONE)},{action},{tokens:d}]')

    def begin(
        self,
        start: int,
        lane: Lane,
        batch: dict[Any, int],
        allocations: list[int] | None,
        waiting: int,
        prefill_tokens: int,
        kv_used: int,
    ) -> int:
        """`allocations` are triples of a request, its new tokens and the tokens evicted to make room.

        None says that each request was allocated just the tokens that it runs.
        """
        self._write(
            f'["step",{start},{waiting:d},{prefill_tokens:d},{kv_used:d},{lane.number},'
            f"{lane.advance(batch, self.numbers)},{'null' if allocations is None else allocations}]"
        )
        self.next += 1
        return self.next - 1

    def end(self, drafted: int, accepted: int) -> None:
        if self.handled != NONE:
            self._write(f'["done",{self.handled},{time_ns()},{drafted:d},{accepted:d}]')
            self.handled = NONE
