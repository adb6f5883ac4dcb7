"""Records SGLang's scheduler. Every rank runs a copy of it, and only the first of a group is recorded."""

from __future__ import annotations

from importlib import import_module
from time import time_ns
from typing import Any

from .hooks import Hooks
from .journal import Journal
from .settings import flatten
from .steps import EVICT, FREE, NONE, PREEMPT, Steps

# The scheduler settles these after the arguments are resolved.
_SETTLED_LATE = ("max_running_requests", "chunked_prefill_size", "max_prefill_tokens", "page_size")


def attach(hooks: Hooks, journal: Journal) -> None:
    def on_built(_: None, scheduler: Any, *args: Any, **kwargs: Any) -> None:
        runtime = import_module("sglang.srt.runtime_context")
        ranks = runtime.get_parallel()
        journal.place(ranks.pp_rank * ranks.tp_size + ranks.tp_rank, ranks.dp_rank or ranks.attn_dp_rank)
        if ranks.attn_tp_rank == ranks.attn_cp_rank == ranks.pp_rank == 0:
            settings = runtime.get_context().resolved_server_args_dict()
            journal.describe(scheduler.max_total_num_tokens, _effective(scheduler, settings))
            Recorder(scheduler, runtime.get_spec, journal).attach(hooks)

    hooks.wrap(import_module("sglang.srt.managers.scheduler").Scheduler, "__init__", after=on_built)


class Recorder:
    def __init__(self, scheduler: Any, get_spec: Any, journal: Journal) -> None:
        self._scheduler, self._get_spec = scheduler, get_spec
        self._speculative = not scheduler.spec_algorithm.is_none()
        self._steps = Steps(journal)
        self._start = 0
        self._launching: tuple[int, int] | None = None
        self._in_flight: dict[int, tuple[int, int]] = {}  # each step, and its drafts
        self._drafted = 0
        self._shared: dict[Any, int] = {}  # the length of the prefix that a request found in the cache
        self._reserved: dict[Any, int] = {}

    def attach(self, hooks: Hooks) -> None:
        scheduler, retirer = self._scheduler, self._scheduler.request_retirer
        hooks.wrap(scheduler, "_add_request_to_queue", before=self._on_queued)
        hooks.wrap(scheduler, "get_next_batch_to_run", before=self._on_scheduling)
        hooks.wrap(scheduler, "run_batch", before=self._on_scheduled, after=self._on_launched)
        hooks.wrap(scheduler, "process_batch_result", before=self._on_result, after=self._on_handled)
        hooks.wrap(scheduler.tree_cache, "update_eviction_metrics", before=self._on_eviction)
        hooks.wrap(retirer, "retract", before=self._on_retraction)
        for name in ("release", "abort_retracted"):
            hooks.wrap(retirer, name, before=self._on_finish)

    def _on_queued(self, req: Any, *args: Any, **kwargs: Any) -> None:
        if req not in self._steps.numbers:
            self._steps.arrive(req, req.rid, len(req.origin_input_ids))
        elif req.is_retracted:
            self._steps.kv(self._steps.next, req, PREEMPT, len(req.origin_input_ids) + len(req.output_ids))

    def _on_scheduling(self, *args: Any, **kwargs: Any) -> None:
        self._start = time_ns()

    def _on_scheduled(self, batch: Any, *args: Any, **kwargs: Any) -> None:
        # The loops of separate prefill and decode servers schedule elsewhere.
        start, self._start = self._start or time_ns(), 0
        mode, reqs, steps = batch.forward_mode, batch.reqs, self._steps
        if not reqs or mode.is_prebuilt():
            return
        prefill_tokens = drafted = 0
        if mode.is_decode():
            width = self._get_spec().speculative_num_draft_tokens if self._speculative else 1
            lane, tokens, drafted = steps.lanes[0], dict.fromkeys(reqs, width), len(reqs) * (width - 1)
        else:
            lane, tokens = steps.lanes[1], dict(zip(reqs, batch.extend_lens))  # noqa: B905
            for row in range(len(reqs) - len(batch.decoding_reqs or ())):
                if reqs[row] not in steps.numbers:  # the engine's own probes skip the queue
                    self._on_queued(reqs[row])
                self._shared.setdefault(reqs[row], batch.prefix_lens[row])
                prefill_tokens += batch.extend_lens[row]
        step = steps.begin(
            start,
            lane,
            tokens,
            self._reservations(reqs) if self._speculative else None,
            len(self._scheduler.waiting_queue),
            prefill_tokens,
            self._scheduler.pool_stats_observer.get_pool_stats().get_kv_token_stats()[0],
        )
        self._launching = (step, drafted)

    def _reservations(self, reqs: list[Any]) -> list[int]:
        """Speculation reserves ahead, and keeps the slots of rejected drafts for the next step."""
        allocations: list[int] = []
        reserved, numbers = self._reserved, self._steps.numbers
        for req in reqs:
            length = req.kv.kv_allocated_len
            growth = length - (reserved.get(req) or self._shared.get(req, 0))
            if growth > 0:
                reserved[req] = length
                allocations += (numbers[req], growth, 0)
        return allocations

    def _on_launched(self, result: Any, batch: Any, *args: Any, **kwargs: Any) -> None:
        if self._launching:  # overlap scheduling hands a copy of the batch back, with the same count
            self._in_flight[batch.forward_iter], self._launching = self._launching, None

    def _on_result(self, batch: Any, result: Any) -> None:
        self._steps.handled, self._drafted = self._in_flight.pop(batch.forward_iter, (NONE, 0))

    def _on_handled(self, _: None, batch: Any, result: Any) -> None:
        self._steps.end(self._drafted, result.num_correct_drafts if self._drafted else 0)

    def _on_eviction(self, num_evicted: int, *args: Any, **kwargs: Any) -> None:
        self._steps.kv(self._steps.next, None, EVICT, num_evicted)

    def _on_retraction(self, req: Any, **kwargs: Any) -> None:
        self._release(self._steps.next, req)

    def _on_finish(self, req: Any, **kwargs: Any) -> None:
        if req in self._steps.numbers:
            self._steps.finish(req, len(req.output_ids_through_stop), req.cached_tokens)
            self._release(self._steps.handled, req)
            self._steps.forget(req)

    def _release(self, step: int, req: Any) -> None:
        self._reserved.pop(req, None)
        self._steps.kv(step, req, FREE, max(req.kv.kv_allocated_len - self._shared.pop(req, 0), 0))


def _effective(scheduler: Any, settings: dict[str, Any]) -> dict[str, str]:
    settings.update({name: getattr(scheduler, name) for name in _SETTLED_LATE})
    # The graph flags stay as they were given, and what came of them is in this dictionary.
    for phase, graphs in (settings.get("cuda_graph_config") or {}).items():
        for name, value in graphs.items() if isinstance(graphs, dict) else ():
            settings[f"cuda_graph_config.{phase}.{name}"] = value
            if (flag := f"cuda_graph_{name}_{phase}") in settings:
                settings[flag] = value
    return dict(flatten(settings))
