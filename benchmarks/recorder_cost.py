"""What the recorder adds to a step: python -m benchmarks.recorder_cost

Runs the real hooks on stand-in schedulers. Requests come and go all the time and the cache is full of old
prefixes, so most steps of a large batch have arrivals, finishes, allocations and evictions.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count, product
from random import Random
from time import perf_counter_ns
from timeit import repeat
from types import SimpleNamespace
from typing import Any

from fixtures.synthetic import sglang_stand_in, vllm_stand_in
from horus_rules.engines.recorder.plugin import sglang_hooks, vllm_hooks
from horus_rules.engines.recorder.plugin.hooks import Hooks
from horus_rules.engines.recorder.plugin.journal import FLUSH_EVERY_S, Journal

STAND_INS = {"vllm": vllm_stand_in, "sglang": sglang_stand_in}
BATCH_SIZES = (1, 4, 16, 64, 128, 256)
PROMPT_TOKENS, OUTPUT_TOKENS = 512, 256  # on average
STEP_NS = 5_000_000
STEPS, ROUNDS = 50, 20  # the quickest round counts, since the others were interrupted

Hook = Callable[..., None] | None


class TimedHooks(Hooks):
    """Times the hooks themselves, since they are lost in the noise of a whole step."""

    spent = calls = 0

    def wrap(self, owner: Any, name: str, before: Hook = None, after: Hook = None) -> None:
        def counted(*args: Any, **kwargs: Any) -> Any:
            self.calls += 1
            return original(*args, **kwargs)

        original = getattr(owner, name)
        setattr(owner, name, counted)
        super().wrap(owner, name, *(hook and partial(self._timed, hook) for hook in (before, after)))

    def _timed(self, hook: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        start = perf_counter_ns()
        hook(*args, **kwargs)
        self.spent += perf_counter_ns() - start


def cost_of_a_step(engine: str, size: int, speculative: bool, folder: str) -> float:
    """Nanoseconds in the hooks, in their wrappers and in writing the file."""
    journal = Journal(folder, engine)
    hooks = TimedHooks(journal)
    blocks = size * (PROMPT_TOKENS + 2 * OUTPUT_TOKENS) // 16 + 8
    scheduler: Any = STAND_INS[engine].Scheduler(blocks, speculative=speculative)
    if engine == "vllm":
        vllm_hooks.Recorder(scheduler, journal).attach(hooks)
    else:
        sglang_hooks.Recorder(scheduler, sglang_stand_in.get_spec, journal).attach(hooks)
    random, names = Random(0), (f"cmpl-{number:040x}" for number in count())

    def run() -> float:
        hooks.spent = hooks.calls = 0
        scheduler.counters.clear()
        for step in range(1, STEPS + 1):
            while len(scheduler.requests) < size:
                scheduler.submit(next(names), PROMPT_TOKENS, random.randrange(1, 2 * OUTPUT_TOKENS))
            scheduler.step()
            if step % round(FLUSH_EVERY_S * 1e9 / STEP_NS) == 0:
                start = perf_counter_ns()
                journal.flush()
                hooks.spent += perf_counter_ns() - start
        blocks_taken = scheduler.counters["allocated"] // vllm_stand_in.BLOCK if engine == "vllm" else 0
        return (hooks.spent + hooks.calls * wrapper + blocks_taken * collector) / STEPS

    wrapper, collector = _costs_of_wrappers(journal)
    for _ in range(15):  # until the batch is full and the cache has been used once
        run()
    cost = min(run() for _ in range(ROUNDS))
    assert hooks.active, "a hook failed"
    return cost


def _costs_of_wrappers(journal: Journal) -> list[float]:
    owner = SimpleNamespace(bare=lambda _: True)
    owner.wrapped = owner.collected = owner.bare
    Hooks(journal).wrap(owner, "wrapped", after=lambda *_: None)
    Hooks(journal).collect(owner, "collected", 100)
    methods = (owner.bare, owner.wrapped, owner.collected)
    bare, *others = (min(repeat(partial(method, 1), number=1000, repeat=20)) * 1e6 for method in methods)
    return [cost - bare for cost in others]


def main() -> None:
    print(f"Microseconds a step, and their share of {STEP_NS / 1e6:g} ms")
    print(f"{'Requests':<22}" + "".join(f"{size:>14}" for size in BATCH_SIZES))
    with tempfile.TemporaryDirectory() as folder:
        for speculative, engine in product((False, True), STAND_INS):
            costs = (cost_of_a_step(engine, size, speculative, folder) for size in BATCH_SIZES)
            cells = "".join(f"{cost / 1e3:>7.1f} {cost / STEP_NS:>6.2%}" for cost in costs)
            print(f"{engine + ', speculating' * speculative:<22}{cells}")


if __name__ == "__main__":
    main()
