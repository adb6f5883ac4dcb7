"""Plays an experiment through the real schedule and judge, on made-up runs."""

import asyncio
from functools import cache

from horus_rules.engines.controls import CONTROLS
from horus_rules.lab import quality
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.experiment import design_experiment
from horus_rules.lab.verify.judge import judge, probes_of
from horus_rules.lab.verify.pilot import Candidate, read_pilot
from horus_rules.lab.verify.records import Claim, Level, Machine, Run, Served, Watched
from horus_rules.lab.verify.schedule import next_starts
from horus_rules.units import MS
from tests.quality.servers import FakeServer
from tests.verify.pilots import write_pilot

MACHINE = Machine(host="a", gpus=["H100"], devices=["GPU-0"], driver="1", horus_rules="1")
LEVEL = Level.model_validate(
    dict.fromkeys(("rate", "steady", "ttft", "tpot", "itl"))
    | {
        "concurrency": 4,
        "duration_ns": 1,
        "completed": 8,
        "failed": 0,
        "input_tokens": 32,
        "output_tokens": 24,
    }
    | {"is_fixed": True, "whole_run": 100, "goodput": 1, "ttft_ns": 100 * MS, "user_speed": 50}
    | {"cache_hits": 0, "shared_prefix": 0, "was_reset": True, "warnings": []}
)
CLAIM = Claim.model_validate(
    {"rule": "slow", "remedy": "fix", "bound": 0.5, "basis": "measured", "before": 2}
    | {"watch": {"metric": "median_running", "direction": "rises"}}
)


class World:
    """`ratio` is the candidate's true gain. `odd(start)` gives what is otherwise in one start."""

    def __init__(
        self, ratio=1.5, odd=lambda start: {}, change="--max-num-seqs 4", claim=None, log=None, **pilot
    ):
        self.bench = Bench(read_pilot(write_pilot(**pilot)))
        design = design_experiment(self.bench, Candidate(change=change, log=log), None).design
        self.design, self.ratio, self.odd, self.runs = (
            design.model_copy(update={"claim": claim}),
            ratio,
            odd,
            [],
        )

    def play(self, most_pairs=6):
        material = self.bench.material
        verdict = judge(self.design, self.runs, material)
        while starts := next_starts(self.design, self.runs, verdict, material, most_pairs):
            self.runs.append(self._run(starts[0]))
            verdict = judge(self.design, self.runs, material)
            assert len(self.runs) < 60
        return verdict

    def _run(self, start):
        number, odd = len(self.runs) + 1, self.odd(start)
        run = Run(
            **dict(start),
            number=number,
            status="failed" if "failure" in odd else "done",
            failure=odd.get("failure"),
            started=number,
            ended=number + 1,
            machine=MACHINE.model_copy(update=odd.get("machine", {})),
            command=self.design.commands[start.arm],
            logged=odd.get("logged"),
        )
        if start.kind == "profiled":
            return run.model_copy(
                update={"watched": Watched(value=odd.get("watched", 8), unit=None, capture="")}
            )
        found = {"served": self._served(start, odd), "levels": self._levels(start, odd, number)}
        earlier = probes_of(self.runs, self.bench.material)
        if start.kind != "sizing" and quality.is_wanted(start.arm, earlier):
            probe = _probe(self.bench.material.quality, odd.get("fault"), start.arm, tuple(earlier))
            found |= {"probe": probe, "material": self.bench.material.fingerprint}
        return run.model_copy(update=found)

    def _served(self, start, odd):
        engine, room = self.bench.engine, odd.get("room", 16_000)
        flags = self.design.commands[start.arm].settings(engine)
        tokens = min(room, int(start.pins.get("max_total_tokens") or flags.get("max_total_tokens", room)))
        tokens -= tokens % int(flags.get("page_size", 1))
        blocks = start.pins.get("num_gpu_blocks_override", room // 16)
        sizes = {"num_gpu_blocks": blocks, "block_size": 16, "max_total_num_tokens": tokens}
        sizes = {
            k: str(v) for k, v in sizes.items() if (k == "max_total_num_tokens") == (engine.name == "sglang")
        }
        effective = {"dtype": "bf16", "port": str(len(self.runs))} | sizes | odd.get("flags", {})
        effective = {name: value for name, value in flags.items() if name.islower()} | effective
        return Served(
            version=odd.get("version", "1.0"),
            model="model",
            gpus=odd.get("gpus", 1),
            cache=CONTROLS[engine.name].cache(effective),
            effective=effective,
            requested=flags,
        )

    def _levels(self, start, odd, number):
        rate = 100 * (self.ratio if start.arm == "candidate" else 1) * (1 + (number * 7 % 5) / 5000)
        changes = odd.get("levels", [odd.get("level", {})]) if start.kind == "timed" else []
        return [LEVEL.model_copy(update={"whole_run": rate} | each) for each in changes]


@cache
def _probe(options, fault, arm, earlier):
    server, material = FakeServer("vllm", fault), quality.prepare(options)
    return asyncio.run(quality.probe(server, "vllm", arm, material, earlier, 1, lambda done: None))


def only(arm, pair=..., kind=None, **odd):
    """An `odd` for some starts of one arm."""
    return lambda s: odd if s.arm == arm and pair in (..., s.pair) and kind in (None, s.kind) else {}
