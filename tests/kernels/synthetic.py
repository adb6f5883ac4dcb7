"""A rig with no processes and a made-up clock. The product builds only the real one."""

from horus_rules.lab.kernels.catalogue import template_named
from horus_rules.lab.kernels.harness.records import Fault, Machine, Timing
from horus_rules.lab.kernels.tuning import tune
from horus_rules.lab.kernels.wanted import Wanted, as_typed

GRID = [{"block": block, "warps": warps} for block in (32, 16, 64, 128) for warps in (4, 2, 8)]


class SyntheticRig:
    """A timing takes one second. `speed` gives a call's nanoseconds, against the baseline's 1,000."""

    def __init__(self, speed, configs=GRID, wrong=(), gpu="a synthetic GPU"):
        self.machine = Machine(gpu, 90, 1, "2.13", "3.9.0", [])
        self.speed, self.configs, self.wrong = speed, configs, wrong
        self.timed = []

    def clock(self):
        return len(self.timed)

    def stand_in(self, candidate):
        self.candidate = candidate

    def describe(self, template, shape):
        known = template_named(template)
        whole = {name: shape[name] for name in known.required} | known.defaults | shape
        return {"shape": whole, "cost": {"bytes": 1000, "flops": 0, "dtype": "bf16"}, "configs": self.configs}

    def plan(self, template, shape):
        return shape

    def trial(self, layout, config):
        if config in self.wrong:
            raise Fault("wrong", "planted")

    def time(self, layout, config, baselines, pairs, judged):
        self.timed.append((layout, config, judged))
        return Timing(
            "a synthetic baseline", [self.speed(layout, config) for _ in range(pairs)], [1000] * pairs
        )


def tuned(rig, file, template, *shapes, engine="vllm", shares=(), peaks=None, source=None):
    typed = as_typed(template, shapes)
    weighted = [(shape, share) for (shape, _), share in zip(typed.shapes, shares, strict=False)]
    wanted = Wanted(typed.template, weighted or typed.shapes, engine)
    return tune(wanted, rig, file, 60, peaks, lambda entry: None, source)
