"""Plays whole campaigns through the real loop, judge and notebook, on made-up runs and findings."""

import json
from functools import cache
from pathlib import Path

from horus_rules import agents
from horus_rules.agents import rounds
from horus_rules.diagnose.report import Change, Finding, Metric, Remedy, Report, Run
from horus_rules.engines.flags import spell
from horus_rules.lab import quality
from horus_rules.lab.verify.notebook import Notebook
from horus_rules.lab.verify.records import Watched
from horus_rules.lab.verify.runner import Runner
from tests.verify.pilots import write_pilot
from tests.verify.world import LEVEL, World

NOTHING = Report.model_construct(
    run=Run.model_construct(engine="vllm"),
    devices=[],
    superseded=[],
    suppressed=[],
    metrics={"median_running": Metric.model_construct(value=2)},
)
gate_of = cache(quality.judge)


def remedy(name="fix", search=None, cost="low", patches=(), kernel=None, **flags):
    """A value of None takes a flag away."""
    changes = [
        Change(
            engine="vllm",
            action="unset" if value is None else "set",
            flag=flag,
            value=value,
            spelling=spell(flag, value),
            search=search,
        )
        for flag, value in flags.items()
    ]
    return Remedy.model_validate(
        dict.fromkeys(("advice", "risk", "cost_note"))
        | {"name": name, "changes": changes, "patches": patches, "kernel": kernel, "cost": cost}
        | {"watch": {"metric": "median_running", "direction": "rises"}, "rollback": "", "answers": "same"}
    )


def finding(rule, bound, *remedies, area="scheduling"):
    return Finding.model_validate(
        {"rule": rule, "area": area, "title": rule, "message": f"It is {rule}.", "bound": bound}
        | {"basis": "measured", "confidence": "high", "ranks": [], "evidence": [], "remedies": remedies}
    )


class Deployment:
    """`speed(flags)` is its tokens a second, `findings(flags)` what a capture shows, and `odd(flags)` what
    else is in a start, as `World` takes it. `started` lists each start's kind and flags.
    """

    def __init__(self, monkeypatch, speed, findings, odd=lambda flags: {}, source=None, **pilot):
        self.speed, self.findings, self.odd, self.source = speed, findings, odd, source
        self.pilot, self.started, self.before_a_start = write_pilot(**pilot), [], lambda: None
        monkeypatch.setattr(quality, "judge", lambda probes, terms: gate_of(tuple(probes), terms))
        monkeypatch.setattr(
            Runner, "_measure", lambda runner, site, starts: self._start(runner, site, starts[0])
        )
        monkeypatch.setattr(Runner, "_profile", lambda runner, site, start: self._start(runner, site, start))
        monkeypatch.setattr(rounds, "capture_control", self._capture_control)
        monkeypatch.setattr(
            rounds.api,
            "check",
            lambda path, **_: NOTHING.model_copy(update={"findings": self._found_in(path)}),
        )

    def optimize(self, **options):
        return agents.optimize(self.pilot, **options)

    @property
    def notebook(self):
        return Notebook(Path("horus-notebook.sqlite"))

    def _found_in(self, capture):
        return self.findings(json.loads((capture / "capture.json").read_text())["requested"])

    def _capture_control(self, bench, post, output, on_live, patiently):
        self.before_a_start()
        self.started.append(("capture", flags := bench.control.settings(bench.engine)))
        self._capture(output, flags)

    def _capture(self, folder, flags):
        folder.mkdir(parents=True, exist_ok=True)
        manifest = {"format": "horus-capture", "engine_version": "1.0", "requested": flags}
        (folder / "capture.json").write_text(
            json.dumps(manifest | {"source": self.source and str(self.source)})
        )

    def _start(self, runner, site, start):
        self.before_a_start()
        experiment = runner._experiment
        flags = experiment.commands[start.arm].settings(experiment.bench.engine)
        self.started.append(("screen" if start.screens else start.kind, flags))
        world, odd = World.__new__(World), self.odd(flags)
        world.bench, world.design, world.ratio, world.runs = (
            experiment.bench,
            experiment.design,
            1,
            runner._runs,
        )
        world.odd = lambda _: {"machine": dict(site.hardware.machine)} | odd
        run = world._run(start)
        if start.kind == "profiled":
            self._capture(name := Path(f"captures/{runner._number}-{run.number}"), flags)
            run = run.model_copy(update={"watched": Watched(value=8, unit=None, capture=str(name))})
        elif start.kind == "timed" or start.screens:
            rate = self.speed(flags) * (1 + (len(self.started) * 7 % 5) / 5000)
            level = LEVEL.model_copy(update={"whole_run": rate} | odd.get("level", {}))
            run = run.model_copy(update={"levels": [level]})
        runner._runs.append(run)
        runner._end(run, {"server.log": b""})
        runner._give_up_if_not_the_candidate(run)
