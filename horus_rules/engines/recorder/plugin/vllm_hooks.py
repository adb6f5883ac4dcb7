"""Records vLLM's scheduler. Allocations are read from its output, which costs no call for each request."""

from __future__ import annotations

from collections import Counter
from importlib import import_module
from itertools import chain, compress, repeat
from time import time_ns
from typing import Any

from .hooks import Hooks
from .journal import Journal
from .settings import fields_of, flatten
from .steps import FREE, NONE, PREEMPT, Steps

_PLACEHOLDER = 0  # the block that stands for what a sliding window has left behind
_flat = chain.from_iterable

# The fields of these sections are flags under their own names.
_UNPREFIXED = ("observability_config", "load_config", "parallel_config", "cache_config", "scheduler_config")


def attach(hooks: Hooks, journal: Journal) -> None:
    def on_built(_: None, scheduler: Any, *args: Any, **kwargs: Any) -> None:
        Recorder(scheduler, journal).attach(hooks)

    hooks.wrap(import_module("vllm.v1.core.sched.scheduler").Scheduler, "__init__", after=on_built)


class Recorder:
    def __init__(self, scheduler: Any, journal: Journal) -> None:
        config = scheduler.vllm_config
        self._scheduler, self._pool = scheduler, scheduler.kv_cache_manager.block_pool
        groups, blocks = scheduler.kv_cache_config.kv_cache_groups, self._pool.num_gpu_blocks
        self._block_sizes = [group.kv_cache_spec.block_size for group in groups]
        capacity = getattr(config.cache_config, "kv_cache_size_tokens", None)
        if len(groups) > 1:  # a block holds only some of the layers, so it counts as its share of the cache
            self._block_tokens = max((capacity or blocks * scheduler.block_size // len(groups)) // blocks, 1)
        else:
            self._block_tokens = scheduler.block_size
            self._block_sizes = [scheduler.block_size] * len(groups)  # context parallelism widens a block
        parallel = config.parallel_config
        journal.place(None, getattr(parallel, "data_parallel_index", parallel.data_parallel_rank))
        journal.describe(capacity or blocks * self._block_tokens, _effective(config))

        self._steps = Steps(journal)
        self._start = 0
        self._in_flight: dict[int, int] = {}
        self._blocks_held: Counter[str] = Counter()
        self._cached: dict[str, int] = {}
        self._to_prefill: dict[str, int] = {}
        # vLLM counts drafts only while it keeps statistics.
        counted = config.speculative_config is None or scheduler.log_stats
        self._drafts = self._no_drafts = (0, 0) if counted else (NONE, NONE)

    def attach(self, hooks: Hooks) -> None:
        """Hooks go on the object and not its class, so they also wrap what a subclass overrides."""
        scheduler = self._scheduler
        hooks.wrap(scheduler, "add_request", before=self._on_arrival)
        hooks.wrap(scheduler, "schedule", before=self._on_scheduling, after=self._on_scheduled)
        hooks.wrap(scheduler, "update_from_output", before=self._on_result, after=self._on_handled)
        hooks.wrap(scheduler, "_preempt_request", before=self._on_preemption)
        hooks.wrap(scheduler, "_free_request", before=self._on_finish)
        hooks.wrap(scheduler, "_free_blocks", before=self._on_free)
        self._evicted = hooks.collect(self._pool, "_maybe_evict_cached_block", self._pool.num_gpu_blocks)
        if scheduler.vllm_config.speculative_config is not None:
            hooks.wrap(scheduler, "make_stats", before=self._on_statistics)

    def _on_arrival(self, request: Any) -> None:
        if request.request_id not in self._steps.numbers:  # streamed input adds to a request
            self._steps.arrive(request.request_id, request.request_id, request.num_prompt_tokens)

    def _on_scheduling(self, *args: Any, **kwargs: Any) -> None:
        self._start = time_ns()

    def _on_scheduled(self, output: Any, *args: Any, **kwargs: Any) -> None:
        batch, steps, pool = output.num_scheduled_tokens, self._steps, self._pool
        if batch:
            allocations = self._allocations(output)
            used = pool.num_gpu_blocks - 1 - pool.get_num_free_blocks()  # less the placeholder
            self._in_flight[id(output)] = steps.begin(
                self._start,
                steps.lanes[0],
                batch,
                allocations,
                self._scheduler.get_request_counts()[1],
                self._prefill_tokens(batch),
                used * self._block_tokens,
            )

    def _allocations(self, output: Any) -> list[int]:
        known, size = output.scheduled_cached_reqs, self._block_tokens
        evicted = {block.block_id: size for block in self._evicted}
        self._evicted.clear()
        names = list(compress(known.req_ids, known.new_block_ids))
        groups = list(filter(None, known.new_block_ids))
        blocks = list(_flat(_flat(groups)))
        if len(blocks) == len(names) and not known.resumed_req_ids and _PLACEHOLDER not in blocks:
            # In decoding each takes one block, which needs no loop.
            allocations = [size] * (3 * len(names))
            allocations[::3] = map(self._steps.numbers.__getitem__, names)
            allocations[2::3] = map(evicted.get, blocks, repeat(0))
            self._blocks_held.update(names)
            grown = {}
        else:
            allocations, grown = [], dict(zip(names, groups))  # noqa: B905
        for name in known.resumed_req_ids:
            computed = known.num_computed_tokens[known.req_ids.index(name)]
            grown[name] = self._admit(name, computed, grown.get(name))
        for new in output.scheduled_new_reqs:
            grown[new.req_id] = self._admit(new.req_id, new.num_computed_tokens, new.block_ids)
        for name, own in grown.items():
            if taken := set(_flat(own)) - {_PLACEHOLDER}:
                self._blocks_held[name] += len(taken)
                displaced = len(taken.intersection(evicted))
                allocations += (self._steps.numbers[name], len(taken) * size, displaced * size)
        return allocations

    def _admit(self, name: str, computed: int, groups: Any) -> list[list[int]]:
        """Returns the blocks that did not come from the prefix cache."""
        self._cached.setdefault(name, computed)
        self._to_prefill[name] = self._scheduler.requests[name].num_tokens - computed
        return [ids[computed // self._block_sizes[group] :] for group, ids in enumerate(groups or ())]

    def _prefill_tokens(self, batch: dict[str, int]) -> int:
        total = 0
        for name in list(self._to_prefill):
            left = self._to_prefill.pop(name)
            tokens = min(batch.get(name, 0), left)
            total += tokens
            if left > tokens:
                self._to_prefill[name] = left - tokens
        return total

    def _on_result(self, scheduler_output: Any, *args: Any, **kwargs: Any) -> None:
        self._steps.handled = self._in_flight.pop(id(scheduler_output), NONE)
        self._drafts = self._no_drafts

    def _on_statistics(self, spec_decoding_stats: Any = None, *args: Any, **kwargs: Any) -> None:
        if spec_decoding_stats is not None:
            self._drafts = (spec_decoding_stats.num_draft_tokens, spec_decoding_stats.num_accepted_tokens)

    def _on_handled(self, *args: Any, **kwargs: Any) -> None:
        self._steps.end(*self._drafts)

    def _on_preemption(self, request: Any, *args: Any, **kwargs: Any) -> None:
        self._steps.kv(self._steps.next, request.request_id, PREEMPT, request.num_tokens)
        self._release(self._steps.next, request.request_id)

    def _on_finish(self, request: Any, *args: Any, **kwargs: Any) -> None:
        name = request.request_id
        self._steps.finish(name, request.num_output_tokens, self._cached.pop(name, 0))

    def _on_free(self, request: Any) -> None:
        self._release(self._steps.handled, request.request_id)
        self._steps.forget(request.request_id)

    def _release(self, step: int, name: str) -> None:
        self._to_prefill.pop(name, None)
        self._steps.kv(step, name, FREE, self._blocks_held.pop(name, 0) * self._block_tokens)


def _effective(config: Any) -> dict[str, str]:
    values = fields_of(config)
    for section in (*_UNPREFIXED, "model_config"):
        values.update(fields_of(values.pop(section, None)))
    # Each replica of a dense model is told that it is the only one, so a size of 1 says nothing.
    if values.get("data_parallel_size") == 1:
        del values["data_parallel_size"]
        values.pop("data_parallel_size_local", None)
    # Copies of the checkpoint's config, and of the sections above, are no flags.
    copies = (
        "hf_",
        "model_arch_config.",
        "speculative_config.target_",
        "speculative_config.draft_model_config.",
    )
    return {name: text for name, text in flatten(values) if not name.startswith(copies)}
