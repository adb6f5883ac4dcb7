"""Takes one candidate as far as it deserves: made ready, screened, perhaps searched, and confirmed."""

from collections.abc import Sequence
from dataclasses import dataclass

from horus_rules.agents.campaign import Attempt, Outcome, Round
from horus_rules.agents.closing import starts_to_close
from horus_rules.agents.laboratory import Laboratory
from horus_rules.agents.preparation import Preparation
from horus_rules.agents.proposals import Proposal
from horus_rules.agents.reuse import result_against
from horus_rules.agents.search import next_trial
from horus_rules.agents.specialists import Offer
from horus_rules.agents.vetting import Vetting
from horus_rules.cluster.jobs import ClusterError
from horus_rules.diagnose.report import Report
from horus_rules.errors import HorusError
from horus_rules.lab.statistics import LOOKS
from horus_rules.lab.verify.claims import claim_of
from horus_rules.lab.verify.experiment import Experiment
from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.performance import screen_breaks
from horus_rules.lab.verify.records import finished

TO_CONFIRM = 2 * LOOKS[0].pairs  # the fewest starts that can give a verdict


@dataclass(frozen=True)
class Pursuit:
    lab: Laboratory
    round: Round
    report: Report
    vetting: Vetting

    @property
    def reserved(self) -> int:
        """Starts, for the end of the campaign if one more change is kept."""
        return starts_to_close(self.lab, len(self.round.kept) + 1)

    @property
    def preparation(self) -> Preparation:
        return Preparation(self.lab, self.round.kept, self.vetting)

    def attempts_of(self, offer: Offer) -> list[Attempt]:
        return [
            each
            for each in self.lab.campaign.attempts
            if each.round == self.round.number and offer.made(each)
        ]

    def pursue(self, offer: Offer) -> Attempt | None:
        """Returns the attempt that won, for `keep`. Whatever is done already is not done again."""
        lab, tried = self.lab, self.attempts_of(offer)
        for attempt in tried:
            if attempt.outcome is None:
                self._screen(attempt)
        while self._may_search(tried) and (
            proposal := next_trial(offer, tried, lab.bench.pilot.optimize.trials)
        ):
            tried.append(self.add(proposal))
            self._screen(tried[-1])

        margin = lab.bench.pilot.decision.margin
        waiting = sorted(
            (each for each in tried if each.outcome is None), key=lambda each: -(each.screened or 0)
        )
        for attempt in waiting:
            if attempt.screened is not None and attempt.screened <= 1 + margin:
                found = f"One start gave x{attempt.screened:.3f}, and it takes x{1 + margin:.3f} to go on"
                self._end(attempt, "screened out", f"{found}. That refutes nothing.")
            elif attempt is not waiting[0]:
                self._end(attempt, "outdone", f"Attempt {waiting[0].number} did better in its screen.")
        return self._confirm(waiting[0]) if waiting and waiting[0].outcome is None else None

    def keep(self, winner: Attempt, overtaking: Sequence[Offer]) -> None:
        """The winner comes last, so that a kill in between leaves the round unfinished."""
        assert winner.experiment
        for attempt in self.lab.campaign.attempts:
            is_behind = attempt.outcome is None or any(offer.made(attempt) for offer in overtaking)
            if attempt.round == self.round.number and attempt.experiment and is_behind and attempt != winner:
                before = f"Attempt {winner.number} began before it and was kept"
                self._end(attempt, "overtaken", f"{before}, so this one counts only on top of that.")
        self._judged(winner, self.lab.notebook.entry(winner.experiment))

    def add(self, proposal: Proposal) -> Attempt:
        attempts = self.lab.campaign.attempts
        attempts.append(Attempt(number=len(attempts) + 1, round=self.round.number, proposal=proposal))
        return attempts[-1]

    def _may_search(self, tried: list[Attempt]) -> bool:
        """Not once a trial has gone on to its pairs, nor with the starts that those need."""
        has_gone_on = any(each.outcome == "not allowed" or self._has_pairs(each) for each in tried)
        return not tried or not (has_gone_on or self.lab.purse.refusal(1 + TO_CONFIRM + self.reserved))

    def _has_pairs(self, attempt: Attempt) -> bool:
        runs = self.lab.notebook.runs(attempt.experiment) if attempt.experiment else []
        return any(run.kind == "timed" for run in runs)

    def _screen(self, attempt: Attempt) -> None:
        """On resuming it is vetted again, since the user may have withdrawn their leave."""
        lab = self.lab
        lab.say(f"Attempt {attempt.number}, {attempt.proposal}")
        try:
            if reason := self.preparation.refusal(attempt):
                return self._end(attempt, "not allowed", reason)
            attempt.change = attempt.change or self.preparation.change_of(attempt)
            experiment = self._design(attempt)
        except ClusterError:
            raise
        except HorusError as error:
            return self._end(attempt, "unusable", str(error))
        controls = [lab.bench_with(each.kept).control.masked(lab.masker) for each in lab.campaign.rounds]
        machine = lab.post.site.hardware.machine
        if known := result_against(experiment.design, controls, lab.notebook, lab.campaign, machine):
            result = f"{known.verdict.result}. {known.verdict.reason.splitlines()[0]}"
            return self._end(attempt, "known", f"Experiment {known.id} in the notebook tried it: {result}")

        attempt.experiment = lab.enter(experiment)
        entry, attempt.screened = lab.screen(experiment, attempt.experiment, self.reserved)
        runs = lab.notebook.runs(entry.id)
        if entry.verdict.result != "kept" and (entry.verdict.result != "open" or entry.state == "cancelled"):
            return self._judged(attempt, entry)
        if any(run.logged is False for run in finished(runs, "sizing", "candidate")):
            return self._end(
                attempt, "no effect", f"Its code did not run: the log lacks `{entry.design.log}`."
            )
        if broken := screen_breaks(entry.design, runs):
            return self._end(attempt, "screened out", f"In one start, {' and '.join(broken)}.")
        return lab.save()

    def _confirm(self, attempt: Attempt) -> Attempt | None:
        assert attempt.experiment
        if attempt.screened:
            self.lab.say(
                f"Attempt {attempt.number} gave x{attempt.screened:.3f} in its screen. Confirming it."
            )
        entry = self.lab.confirm(self._design(attempt), attempt.experiment, self.reserved)
        if entry.verdict.result == "kept":
            return attempt
        self._judged(attempt, entry)
        return None

    def _design(self, attempt: Attempt) -> Experiment:
        proposal, kept = attempt.proposal, self.round.kept
        finding = next((each for each in self.report.findings if each.rule == proposal.rule), None)
        remedies = finding.remedies if finding and proposal.author == "rules" else []
        remedy = next((each for each in remedies if each.name == proposal.name), None)
        claim = claim_of(finding, remedy, self.report) if finding else None
        if not (experiment := self.lab.design(kept, [*kept, attempt.number], str(proposal), claim)):
            raise HorusError("It leaves the server's command as it is.")
        return experiment

    def _judged(self, attempt: Attempt, entry: Entry) -> None:
        is_cancelled = entry.state == "cancelled" and entry.verdict.result == "open"
        self._end(
            attempt, entry.verdict.result, "It was cancelled." if is_cancelled else entry.verdict.reason
        )

    def _end(self, attempt: Attempt, outcome: Outcome, reason: str) -> None:
        attempt.outcome, attempt.reason = outcome, self.lab.masker.text(reason)
        if attempt.experiment and outcome in ("screened out", "outdone", "no effect", "overtaken"):
            self.lab.close(attempt.experiment, f"{outcome.capitalize()}. {reason}")
        self.lab.save()
        self.lab.say(f"Attempt {attempt.number}: {outcome}. {attempt.reason.splitlines()[0]}")
