"""A synthetic server's log, its pilot file, and notebooks that are played through the real judge."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from horus_rules.experiments import NOTEBOOK_NAME, Candidate, Notebook, read_pilot
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.experiment import design_experiment
from horus_rules.lab.verify.judge import judge
from horus_rules.lab.verify.records import Claim
from tests.verify.world import World

RULES = """
rule low_limit { area scheduling title "The limit is low" when true bound 50% say "It is 1."
  remedy raise { vllm set max_num_seqs = 4 }
}
rule slow_loop { area host title "A loop is slow" when true bound 10% say "It is [b]slow[/b]."
  remedy unroll { vllm patch "v1/loop.py" replace "for x in xs[i]:" with "for x in fast(xs):" }
  remedy reseed { vllm set seed = 1 }
}
"""
LOG = """\
INFO 01-01 10:00:00 [api_utils.py:1] non-default args: {'model': 'model', 'max_num_seqs': 1}
INFO 01-01 10:00:01 [core.py:1] Initializing a V1 LLM engine (v0.32.0) with config: model='model'
INFO 01-01 10:00:02 [kv_cache_utils.py:1] GPU KV cache size: 16,000 tokens
"""
PILOT = """\
version = 1
evidence = "server.log"

[server]
command = "./vllm serve model --max-num-seqs 1"

[baseline]
name = "ours"

[workload]
requests = 8
concurrency = 4
input-tokens = 4
output-tokens = 3
warm-up = 1

[quality]
prompts = 8
prompt-tokens = 16
output-tokens = 16
long-prompts = 0
generated-questions = 0
"""
CLAIM = Claim(rule="low_limit", remedy="raise", bound=0.5, basis="measured", watch=None, before=None)
ODD = "[bold red]x[/] \x1b[2J"


def write_inputs():
    """`./vllm` ends at once, so that a server that a test starts by mistake leaves nothing."""
    Path("mine").mkdir()
    for name, text in {
        "mine/mine.horus": RULES,
        "horus.toml": 'packs = ["mine"]\nselect = ["pack:mine"]',
        "server.log": LOG,
        "pilot.toml": PILOT,
        "vllm": "#!/bin/sh\n",
    }.items():
        Path(name).write_text(text)
    Path("vllm").chmod(0o755)


class Played(World):
    """Of the pilot file that is there. With no `change` it is the remedy of `low_limit`."""

    def __init__(self, ratio=1.5, odd=lambda start: {}, change=None):
        self.bench, self.ratio, self.runs = Bench(read_pilot(Path("pilot.toml"))), ratio, []
        self.odd = lambda start: {"version": "0.32.0", "flags": {"model": "model"}} | odd(start)
        self.request = {"change": change} if change else {"finding": "low_limit", "remedy": "raise"}
        own = design_experiment(self.bench, Candidate(change=change or "--max-num-seqs 4"), None)
        self.design = own.design.model_copy(
            update={} if change else {"claim": CLAIM, "name": "low_limit: raise"}
        )
        self.key = replace(own, design=self.design).key
        with ThreadPoolExecutor(1) as thread:  # it runs an event loop, and so does the test
            thread.submit(self.play).result()

    def record(self, state="finished", runs=None, number=None):
        """Its first `runs`, as a new experiment or as the one of that number."""
        notebook, made = Notebook(Path(NOTEBOOK_NAME), create=True), self.runs[:runs]
        fields = {"state": state, "verdict": judge(self.design, made, self.bench.material)}
        if number:
            notebook.update(number, **fields)
        else:
            fixed = {"key": self.key, "request": self.request, "design": self.design}
            number = notebook.add(pilot=str(Path("pilot.toml").absolute()), queued=0, **fixed, **fields)
        for run in made:
            log = f"INFO run {run.number} is up {ODD}\n{run.failure or ''}"
            notebook.save(number, run, {"server.log": log.encode()})
        os.utime(NOTEBOOK_NAME, (0, number * 100 + len(made)))  # long ago, and another time for each state
        return number
