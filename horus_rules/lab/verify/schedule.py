"""Which servers to start next. It follows from the runs so far, so resuming needs nothing else."""

from itertools import count

from horus_rules.engines.controls import Cache
from horus_rules.lab.quality import Material
from horus_rules.lab.statistics import Arm, order
from horus_rules.lab.verify.judge import unprobed, unprofiled
from horus_rules.lab.verify.records import ARMS, Design, Machine, Run, Start, finished
from horus_rules.lab.verify.verdict import Verdict

_OF_ONE_THAT_MOVES, _OF_ONE_THAT_GROWS = 0.99, 0.9  # the share of a cache that a pin can count on


def next_starts(
    design: Design, runs: list[Run], verdict: Verdict, material: Material, most_pairs: int
) -> list[Start]:
    """Those that belong together, as a pair's do. None when the experiment can go no further."""
    if verdict.awaits == "mechanism":
        return [Start(kind="profiled", arm=unprofiled(design, runs)[0])]
    if verdict.awaits == "answers":
        arm = unprobed(runs, material)[0]
        return [Start(kind="scoring", arm=arm, pins=_pins(design, runs, arm))]
    if verdict.awaits != "pairs":
        return []
    return _sizing(design, runs) or (
        _rest_of_a_pair(design, runs) if verdict.valid_pairs < most_pairs else []
    )


def usable_on(machine: Machine, runs: list[Run]) -> list[Run]:
    """Half a pair, or one arm's screen, that was made on another machine is made again."""

    def has_partner(run: Run) -> bool:
        others = (each for each in finished(runs, run.kind) if each.pair == run.pair and each.arm != run.arm)
        return any(each.machine.is_same(run.machine) for each in others)

    halves = (
        run for run in runs if (run.kind == "timed" or run.screens) and not run.machine.is_same(machine)
    )
    stranded = {run.number for run in halves if not has_partner(run)}
    return [run for run in runs if run.number not in stranded]


def proving_starts(machine: Machine, runs: list[Run], starts: list[Start]) -> list[Start]:
    """What must come before these, on a node that has not served the control: it may lack the model."""
    is_proven = any(run.machine.is_same(machine) for run in finished(runs, arm="control"))
    if not machine.node or is_proven or all(s.arm == "control" or s.kind == "profiled" for s in starts):
        return []
    return [Start(kind="sizing", arm="control", screens=starts[0].screens)]


def most_starts(design: Design, runs: list[Run], verdict: Verdict, most_pairs: int) -> list[Start]:
    """All that may still come, if no pair is void and the gate needs no start of its own."""
    profiled = [Start(kind="profiled", arm=arm) for arm in unprofiled(design, runs)]
    if verdict.awaits != "pairs":
        return profiled if verdict.awaits else []
    done = {(run.pair, run.arm) for run in finished(runs, "timed")}
    numbers = range(most_pairs + len(verdict.pairs) - verdict.valid_pairs)
    timed = [start for pair in numbers for start in _pair(design, pair) if (pair, start.arm) not in done]
    return [*_sizing(design, runs), *timed, *(profiled if timed else ())]


def _sizing(design: Design, runs: list[Run]) -> list[Start]:
    """A screen begins with the candidate, which may not even start."""
    screens = design.screened and not finished(runs, "timed")
    wanted = reversed(ARMS) if screens else (arm for arm in ARMS if arm not in design.pinned_by_user)
    return [
        Start(kind="sizing", arm=arm, slot=ARMS.index(arm) * design.side_by_side, screens=screens)
        for arm in wanted
        if not finished(runs, "sizing", arm)
    ]


def _rest_of_a_pair(design: Design, runs: list[Run]) -> list[Start]:
    done = {(run.pair, run.arm) for run in finished(runs, "timed")}
    pair = next(pair for pair in count() if any((pair, arm) not in done for arm in ARMS))
    earlier = [run for run in runs if run.pair != pair]  # so that both of its runs get one size
    missing = [start for start in _pair(design, pair) if (pair, start.arm) not in done]
    return [start.model_copy(update={"pins": _pins(design, earlier, start.arm)}) for start in missing]


def _pair(design: Design, pair: int) -> list[Start]:
    """Side by side, the arms change GPUs from one pair to the next."""
    return [
        Start(kind="timed", arm=arm, pair=pair, slot=(ARMS.index(arm) + pair) % 2 * design.side_by_side)
        for arm in order(pair, design.seed)
    ]


def _pins(design: Design, runs: list[Run], arm: Arm) -> dict[str, int]:
    """To the smallest cache that has been seen: in either arm, unless its size is the change."""
    own = _unforced(runs, arm)
    seen = [cache for each in ([arm] if design.own_cache else ARMS) for cache in _unforced(runs, each)]
    sizes = {cache.tokens for cache in seen}
    share = (
        _OF_ONE_THAT_GROWS if any(c.can_grow for c in seen) else _OF_ONE_THAT_MOVES if len(sizes) > 1 else 1
    )
    if share < 1:
        return own[0].resized(int(min(sizes) * share))
    return {} if arm in design.pinned_by_user else own[0].pins


def _unforced(runs: list[Run], arm: Arm) -> list[Cache]:
    """The caches of starts that we did not pin, or that had no room for the pin."""
    served = [(run.pins, run.served.cache) for run in finished(runs, arm=arm) if run.served]
    return [cache for pins, cache in served if not pins or any(cache.pins[k] < v for k, v in pins.items())]
