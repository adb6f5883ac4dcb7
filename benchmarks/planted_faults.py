"""Scores the rules on synthetic runs with a planted fault of known cost: python -m benchmarks.planted_faults.

The seed decides the fault, the server, the load and which files its owner has. A fault's true cost is the
share of time that the same seed saves without it.
"""

import argparse
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

import horus_rules
from fixtures import synthetic
from fixtures.synthetic import Fault, Run, Scenario, catalog
from fixtures.synthetic.scenario import ENGINES, GOOD_ACCEPTANCE

# The rules that count as naming each fault's cause.
CAUSES = {
    Fault.LAUNCH_BOUND: ("launch_bound",),
    Fault.HOST_SYNC: ("host_sync",),
    Fault.SLOW_SCHEDULER: ("scheduler_gaps",),
    Fault.PAGEABLE_COPIES: ("pageable_copies",),
    Fault.ALLOCATION: ("allocation_after_warm_up",),
    Fault.SLOW_COLLECTIVES: ("slow_collectives", "exposed_collectives"),
    Fault.LATE_RANK: ("rank_skew",),
    Fault.UNFUSED_NORM_QUANT: ("unfused_norm_quant",),
    Fault.VOCABULARY_SORT: ("vocabulary_sort",),
    Fault.GC_PAUSES: ("interpreter_pauses",),
    Fault.LATE_COMPILATION: ("late_compilation",),
    Fault.SLOW_GEMM: ("slow_gemm",),
    Fault.SHAPE_CLIFF: ("shape_cliff",),
    Fault.UNFUSED_ACTIVATION: ("unfused_activation",),
    Fault.NEEDLESS_COPIES: ("needless_copies",),
    Fault.GRAPH_PADDING: ("graph_padding",),
    Fault.ABOVE_GRAPH_CEILING: ("above_graph_ceiling",),
    Fault.EAGER_DRAFTER: ("eager_drafter",),
    Fault.DRAFT_DEPTH: ("draft_depth",),
    Fault.PREFILL_STALLS_DECODE: ("prefill_stalls_decode",),
    Fault.REQUEST_LIMIT: ("request_limit",),
    Fault.STARVED_CACHE: ("kv_capacity",),
}
HEALTHY = "none"
TIGHT, HARMLESS = 1.5, 0.01
ROUNDING = 0.002  # a run and its twin draw different noise, so a true cost is known no better
SPECULATING = (Fault.EAGER_DRAFTER, Fault.DRAFT_DEPTH)
# No trace shows these unless its steps are named.
NEED_RANGES = (Fault.GRAPH_PADDING, Fault.DRAFT_DEPTH)
ONE_GPU_MODELS = (
    catalog.LLAMA_3B,
    catalog.LLAMA_8B,
    catalog.MISTRAL_12B,
    catalog.QWEN_32B,
    catalog.LLAMA_70B,
)


@dataclass(frozen=True)
class Trial:
    seed: int
    fault: Fault | None
    cost: float
    findings: list[tuple[str, float | None]]  # rule and bound, best first

    @property
    def bound(self) -> float | None:
        return next(
            (bound for rule, bound in self.findings if self.fault and rule in CAUSES[self.fault]), None
        )

    @property
    def is_first(self) -> bool:
        return bool(self.fault and self.findings and self.findings[0][0] in CAUSES[self.fault])

    @property
    def is_low(self) -> bool:
        return self.bound is not None and self.bound < self.cost - ROUNDING

    @property
    def is_tight(self) -> bool:
        return self.bound is not None and self.bound <= TIGHT * self.cost

    @property
    def is_alarm(self) -> bool:
        return self.fault is None and any((bound or 0) > HARMLESS for _, bound in self.findings)

    @property
    def failed(self) -> bool:
        return self.is_alarm if self.fault is None else self.is_low or not (self.is_first and self.is_tight)


def draw(seed: int, fault: Fault | None) -> Run:
    random = Random(f"{seed} trial")
    traced = not fault.only_in_log if fault else random.random() < 0.85
    # Healthy runs also come in the settings that some faults need, so that no setting gives a fault away.
    like = fault or random.choice(list(Fault))
    speculates = like in SPECULATING
    shared = traced and (like.needs_peers or (random.random() < 0.2 and like != Fault.UNFUSED_NORM_QUANT))
    ranks = random.choice((2, 2, 2, 4)) if shared and like.needs_peers else 2 if shared else 1
    if not traced:
        model, layers = random.choice(ONE_GPU_MODELS[:3]), None
    elif shared:  # too large for half as many GPUs
        model, layers = catalog.LLAMA_405B, 6 * ranks + random.randrange(3)
    else:
        model, layers = random.choice(ONE_GPU_MODELS), random.randint(12 if speculates else 8, 20)
    large = like == Fault.GRAPH_PADDING
    fp8 = not shared and (like == Fault.UNFUSED_NORM_QUANT or random.random() < 0.3)
    older = () if fp8 or like == Fault.UNFUSED_ACTIVATION or large or speculates else (catalog.A100,)
    scenario = Scenario(
        seed=seed,
        fault=fault,
        engine="sglang" if like == Fault.PREFILL_STALLS_DECODE else random.choice(ENGINES),
        ranks=ranks,
        decode_steps=random.randint(12, 16) if shared else random.randint(16, 32),
        layers=layers,
        annotated=like in NEED_RANGES or random.random() < 0.7,
        setup=not shared and random.random() < 0.25,
        gpu=catalog.H100 if shared else random.choice((catalog.H100, catalog.H200, *older)),
        model=model,
        fp8=fp8,
        traffic="prompts"
        if like == Fault.SHAPE_CLIFF
        else "stream"
        if like == Fault.PREFILL_STALLS_DECODE
        else "waves",
        wave=random.randrange(136, 184, 8)
        if large
        else random.randint(8, 16)
        if speculates
        else random.randint(12, 40),
        context=random.randrange(100, 600) if large else random.randrange(300, 2500),
        acceptance=GOOD_ACCEPTANCE if speculates and not fault else (),
    )
    return synthetic.simulate(scenario, traced)


def write(run: Run, folder: Path) -> list[Path]:
    random = run.scenario.random("files")
    nsight, log, recorder = random.random() < 0.5, random.random() < 0.5, random.random() < 0.3
    paths = [synthetic.write_config(run, folder / "config.json")]
    if log or run.scenario.acceptance or not run.timelines:
        paths.append(synthetic.write_log(run, folder / "server.log"))
    if run.timelines and nsight:
        paths.append(synthetic.write_nsight(run, folder / "trace.sqlite", dated=True))
    elif run.timelines:
        paths += synthetic.write_kineto(run, folder)
    return paths + (synthetic.write_recording(run, folder) if run.timelines and recorder else [])


def try_one(seed: int, fault: Fault | None, folder: Path) -> Trial:
    run = draw(seed, fault)
    report = horus_rules.check(*write(run, folder))
    return Trial(seed, fault, run.cost, [(finding.rule, finding.bound) for finding in report.findings])


def summary(trials: Sequence[Trial]) -> str:
    lines = [
        f"{'Synthetic fault':24}{'Runs':>6}{'First':>8}{'No bound':>10}{'Too low':>9}{f'<= {TIGHT}x':>9}"
    ]
    faulty, healthy = [t for t in trials if t.fault], [t for t in trials if not t.fault]
    groups = {str(fault): [t for t in faulty if t.fault == fault] for fault in Fault} | {"all": faulty}
    for name, group in groups.items():
        if group:
            first, tight = (
                sum(getattr(t, key) for t in group) / len(group) for key in ("is_first", "is_tight")
            )
            unbounded, low = sum(t.bound is None for t in group), sum(t.is_low for t in group)
            lines.append(f"{name:24}{len(group):6}{first:8.0%}{unbounded:10}{low:9}{tight:9.0%}")
    alarms = sum(trial.is_alarm for trial in healthy)
    lines.append(f"\nFault-free runs with a finding above {HARMLESS:.0%}: {alarms} of {len(healthy)}\n")
    for trial in (trial for trial in trials if trial.failed):
        found = [rule if bound is None else f"{rule} {bound:.1%}" for rule, bound in trial.findings[:3]]
        what = f"--fault {trial.fault or HEALTHY} --seed {trial.seed}"
        lines.append(f"{what}: costs {trial.cost:.1%}; found {', '.join(found) or 'nothing'}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--runs", type=int, default=200, help="with a fault; a fifth as many again have none")
    add("--fault", action="append", choices=[*map(str, Fault), HEALTHY], help="only these; may be repeated")
    add("--first-seed", type=int, default=0)
    add("--seed", action="append", type=int, help="only these seeds; may be repeated")
    add("--keep", type=Path, metavar="FOLDER", help="leave each run's files there")
    args = parser.parse_args()
    seeds = args.seed or range(args.first_seed, args.first_seed + args.runs)
    faults = [None if name == HEALTHY else Fault(name) for name in args.fault or Fault]
    plan = [(seed, faults[seed % len(faults)]) for seed in seeds]
    plan += [] if args.fault else [(seed, None) for seed in seeds[: len(seeds) // 5]]
    with ProcessPoolExecutor() as pool:
        print(summary(list(pool.map(partial(_in_scratch, keep=args.keep), plan))))


def _in_scratch(planned: tuple[int, Fault | None], keep: Path | None) -> Trial:
    seed, fault = planned
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"  # or these runs would push out the user's own
        return try_one(seed, fault, (keep or Path(scratch)) / f"{fault or HEALTHY}-{seed}")


if __name__ == "__main__":
    main()
