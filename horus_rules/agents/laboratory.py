"""The campaign's hands: it makes commands of changes, and runs captures and experiments within the budget."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from horus_rules.agents.campaign import Campaign
from horus_rules.agents.changes import Assembly
from horus_rules.agents.purse import Purse
from horus_rules.agents.reuse import borrow_screens
from horus_rules.errors import HorusError
from horus_rules.experiments import metric_of
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.crew import Post
from horus_rules.lab.verify.experiment import Experiment, experiment_on
from horus_rules.lab.verify.notebook import Entry, Notebook
from horus_rules.lab.verify.performance import screen_ratio
from horus_rules.lab.verify.pilot import Budget, Candidate
from horus_rules.lab.verify.records import Claim, Run, last_node
from horus_rules.lab.verify.session import Listener, Session, enter
from horus_rules.masking import Masker

SOURCE_COPY = "source"
Changes = Sequence[int]  # the numbers of attempts, in the order in which they were kept


@dataclass(frozen=True)
class Laboratory:
    bench: Bench
    notebook: Notebook
    campaign: Campaign
    listener: Listener
    post: Post  # each thread has a laboratory of its own, which differs in this alone

    @property
    def masker(self) -> Masker:
        return self.bench.masker

    @property
    def folder(self) -> Path:
        return self.bench.pilot.optimize.folder

    @property
    def source(self) -> Path | None:
        """The engine's package, or our copy of a node's."""
        if not self.campaign.source:
            return None
        installed = Path(self.campaign.source)
        return copied if (copied := self.folder / SOURCE_COPY / installed.name).is_dir() else installed

    @property
    def purse(self) -> Purse:
        return Purse.of(self.campaign, self.notebook, self.bench.pilot.budget)

    @property
    def noise(self) -> float:
        """From one start of a control to another, pooled over the experiments so far, or else 0."""
        verdicts = (self.notebook.entry(number).verdict for number in self.campaign.experiments)
        known = [(each.noise, each.valid_pairs - 1) for each in verdicts if each.noise is not None]
        return float((sum(n * n * weight for n, weight in known) / (sum(w for _, w in known) or 1)) ** 0.5)

    def save(self) -> None:
        purse = self.purse
        self.campaign.starts, self.campaign.gpu_hours = purse.starts, purse.gpu_hours
        self.campaign.write(self.folder)

    def say(self, text: str) -> None:
        self.listener.on_note(self.masker.text(text))

    def bench_with(self, changes: Changes, beside: Changes = ()) -> Bench:
        """Its control has these changes. If a model wrote any code here, no server inherits a secret."""
        bench = copy.copy(self.bench)
        installed = Path(source) if (source := self.campaign.source) and self.source != Path(source) else None
        overlays = self.folder / "overlays"
        assembly = Assembly(bench.engine, bench.control, self.source, self.folder, overlays, installed)
        bench.control = assembly.command(self.campaign.changes([*changes]))
        attempts = map(self.campaign.attempt, (*changes, *beside))
        bench.hides_secrets = any(attempt.proposal.has_model_code for attempt in attempts)
        return bench

    def design(
        self, control: Changes, candidate: Changes, name: str, claim: Claim | None = None, final: bool = False
    ) -> Experiment | None:
        """None if the two come to the same command. A final one has prompts of its own, and no screen."""
        bench = self.bench_with(control, beside=candidate)
        if final:
            bench.plans = bench.drawn(2)
        added = self.campaign.changes([number for number in candidate if number not in control])
        proofs = [change.proof for change in added if change.proof]
        log = r"\A" + "".join(rf"(?=(?s:.*?){p})" for p in proofs) if len(proofs) > 1 else "".join(proofs)
        request = Candidate(name=name, log=log or None)
        command = self.bench_with(candidate).control
        return experiment_on(bench, command, request, claim, screened=not final, campaign=self.campaign.id)

    def enter(self, experiment: Experiment, again: bool = False) -> int:
        """Its number in the notebook."""
        earlier = None if again else self.notebook.latest(experiment.key)
        number = earlier.id if earlier else enter(self.notebook, experiment, "started", again)
        if number not in self.campaign.experiments:
            self.campaign.experiments.append(number)
        self.post.take_up(number, last_node(self.notebook.runs(number)))
        borrow_screens(self.notebook, self.campaign, number, self.post.site.hardware.machine)
        return number

    def reopen(self) -> None:
        """To cancel an experiment skips it in that run of `optimize` alone."""
        for number in self.campaign.experiments:
            if self.notebook.state(number) == "cancelled":
                self.notebook.update(number, state="finished")

    def require_version(self, version: str | None, node: str | None = None) -> None:
        if version == (first := self.campaign.engine_version):
            return
        if node:
            raise HorusError(
                f"The engine on {node} is at {version}, and the first capture was of {first}. "
                "Name the nodes that have that with --node, or else a new optimize.folder."
            )
        raise HorusError(
            f"The engine is now at {version}, and the first capture was of {first}. "
            "Name a new optimize.folder, and take any older `evidence` out of the pilot file."
        )

    def screen(self, experiment: Experiment, number: int, reserved: int = 0) -> tuple[Entry, float | None]:
        """One start of each arm, and their ratio. Nothing is decided on it but whether to go on."""
        entry = self._run(experiment, number, reserved, most_pairs=0)
        return entry, screen_ratio(entry.design, self.notebook.runs(number))

    def confirm(self, experiment: Experiment, number: int, reserved: int = 0) -> Entry:
        entry = self._run(experiment, number, reserved, self.bench.most_pairs)
        if self.is_cut_short(entry):
            self.close(number, "The budget of `optimize` is spent. Raise it, and run that again to go on.")
        return entry

    def close(self, number: int, reason: str | None) -> None:
        is_cut_off = self.notebook.state(number) == "started"
        self.notebook.update(number, stopped=reason, **{"state": "finished"} if is_cut_off else {})

    def is_cut_short(self, entry: Entry) -> bool:
        """By the campaign's budget, and not by its own limit on pairs or by the user."""
        verdict = entry.verdict
        has_pairs_left = verdict.awaits == "pairs" and verdict.valid_pairs < self.bench.most_pairs
        return entry.state != "cancelled" and (has_pairs_left or verdict.awaits == "answers")

    def _run(self, experiment: Experiment, number: int, reserved: int, most_pairs: int) -> Entry:
        def on_run(entry: Entry, run: Run) -> None:
            self.listener.on_run(entry, run)
            if run.served:
                self.require_version(run.served.version, run.machine.node)

        def share() -> Budget:
            """As it is now, since other nodes spend too."""
            whole = self.bench.pilot.budget
            return self.purse.share_for(self.notebook.runs(number), reserved) if whole.has_limit else whole

        self.save()
        if self.notebook.state(number) == "cancelled":
            return self.notebook.entry(number)
        experiment.bench.most_pairs, query = most_pairs, partial(metric_of, self.bench.pilot)
        enter(self.notebook, experiment, "started")
        listener = replace(self.listener, on_run=on_run)
        Session(self.notebook, {number: experiment}, query, listener, share).run_one(number, self.post)
        entry = self.notebook.entry(number)
        if not most_pairs:
            self.close(number, None)
        return entry
