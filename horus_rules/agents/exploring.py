"""One round: of all that the specialists offer, try the most promising next, until one is kept."""

from collections.abc import Iterator
from typing import Any

from horus_rules.agents.briefing import Briefing
from horus_rules.agents.campaign import Attempt, Round
from horus_rules.agents.closing import starts_to_close
from horus_rules.agents.laboratory import Laboratory
from horus_rules.agents.proposals import Proposal
from horus_rules.agents.pursuit import TO_CONFIRM, Pursuit
from horus_rules.agents.race import Race
from horus_rules.agents.rounds import capture_of, options_of, report_of
from horus_rules.agents.specialists import Offer, Specialist
from horus_rules.agents.vetting import Vetting
from horus_rules.agents.workshop import workshop_for
from horus_rules.units import counted, format_share

_COSTS = {"configuration": "low", "patch": "medium", "kernel": "high"}
_CONSULTATIONS = 2  # of a specialist in a round, so that it can answer the lab's results once
_AFTER_THE_RULES = 0.99  # a model is asked about a finding once its cheapest remedy has been tried


def starts_for_a_candidate(lab: Laboratory, kept: list[int]) -> int:
    """The fewest: its screens and pairs, and then measuring it together with those kept before."""
    return 2 + TO_CONFIRM + starts_to_close(lab, len(kept) + 1)


class Exploration:
    def __init__(self, lab: Laboratory, round_: Round, vetting: Vetting, model: Any) -> None:
        self._lab, self._round, self._vetting, self._model = lab, round_, vetting, model
        self._report = report_of(lab, round_)
        self._pursuit = Pursuit(lab, round_, self._report, vetting)
        self._race = Race(self._pursuit)

    def run(self) -> str | None:
        """Why the campaign stops here, or None if a change was kept."""
        race = self._race
        self._reopen()
        while not race.settle():
            step = self._next_step() if race.is_open else None
            if isinstance(step, Offer) and self._affords_beside(race.running):
                race.enter(step)
            elif race.running:
                race.wait()
            elif isinstance(step, Specialist):
                self._consult(step)
            else:
                assert isinstance(step, str)
                return step
        return None

    def _next_step(self) -> Offer | Specialist | str:
        """What to pursue, whom to consult, or why to stop. Only the first is done while others run."""
        lab = self._lab
        if any(map(self._is_cut_short, self._attempts())):
            return lab.purse.refusal(2 + self._pursuit.reserved) or "The budget is spent."
        least_gain = max(lab.bench.pilot.decision.margin, lab.noise)
        areas = lab.bench.pilot.optimize.areas
        specialists = [Specialist(area, self._report, lab.bench.engine, least_gain) for area in areas]
        offers = (offer for offer in self._offers(specialists) if offer not in self._race.running)
        offer = max(offers, key=self._urgency, default=None)
        adviser = max(filter(self._may_consult, specialists), key=_worth_of_advice, default=None)
        if offer and self._is_begun(offer):
            return offer
        if adviser and not (offer and offer.worth >= _worth_of_advice(adviser)):
            return self._limit() or adviser
        return (self._limit() or offer) if offer else self._why_nothing_is_left(specialists, least_gain)

    def _affords_beside(self, running: list[Offer]) -> bool:
        """Whether one more can take nothing that these may need: every screen and pair, and a capture."""
        bench = self._lab.bench
        each = bench.pilot.optimize.trials + 2 * (bench.most_pairs + 2)
        return not (running and self._lab.purse.refusal(each * (len(running) + 1) + self._pursuit.reserved))

    def _attempts(self) -> list[Attempt]:
        return [attempt for attempt in self._lab.campaign.attempts if attempt.round == self._round.number]

    def _reopen(self) -> None:
        """Since the last run, the user may have raised the budget, allowed more, or installed what lacked."""
        for attempt in self._attempts():
            if attempt.outcome in ("not allowed", "unusable") or self._is_cut_short(attempt):
                attempt.outcome, attempt.reason = None, ""

    def _is_cut_short(self, attempt: Attempt) -> bool:
        number = attempt.experiment if attempt.outcome == "open" else None
        return bool(number and self._lab.is_cut_short(self._lab.notebook.entry(number)))

    def _offers(self, specialists: list[Specialist]) -> Iterator[Offer]:
        for specialist in specialists:
            for offer in (*specialist.offers(), *self._from_the_model(specialist)):
                tried = self._pursuit.attempts_of(offer)
                if any(each.outcome is None for each in tried) or not (tried or self._repeat(offer.proposal)):
                    yield offer

    def _from_the_model(self, specialist: Specialist) -> Iterator[Offer]:
        """Those of earlier rounds too, while their findings stand."""
        findings = {finding.rule: finding for finding in specialist.findings}
        for proposal in (attempt.proposal for attempt in self._lab.campaign.attempts):
            if proposal.author == "model" and proposal.rule in findings:
                yield Offer(proposal, specialist.worth(findings[proposal.rule], _COSTS[proposal.kind]))

    def _urgency(self, offer: Offer) -> tuple[bool, float]:
        """What was begun is finished first."""
        return self._is_begun(offer), offer.worth

    def _is_begun(self, offer: Offer) -> bool:
        return any(attempt.experiment for attempt in self._pursuit.attempts_of(offer))

    def _repeat(self, proposal: Proposal) -> str | None:
        for attempt in self._lab.campaign.attempts:
            if attempt.proposal.is_same_change(proposal) and not self._deserves_another_try(attempt):
                return f"Attempt {attempt.number} is the same change: {attempt.outcome or 'not tried yet'}."
        return None

    def _deserves_another_try(self, attempt: Attempt) -> bool:
        """A later change may have uncovered its gain, and a screen is cheap."""
        if attempt.round == self._round.number:
            return False
        if attempt.outcome == "not allowed":
            return self._vetting.allows_unasked(attempt.proposal)
        is_faulty = attempt.outcome == "unusable" and attempt.proposal.author == "model"
        return not is_faulty and attempt.outcome in ("screened out", "outdone", "overtaken", "unusable", None)

    def _limit(self) -> str | None:
        most = self._lab.bench.pilot.budget.candidates
        being_prepared = sum(not self._is_begun(offer) for offer in self._race.running)
        if self._lab.campaign.candidates + being_prepared >= most:
            return f"The budget is spent: budget.candidates allows {most}."
        return self._lab.purse.refusal(starts_for_a_candidate(self._lab, self._round.kept))

    def _may_consult(self, specialist: Specialist) -> bool:
        if not (self._lab.bench.pilot.agent and specialist.findings):
            return False
        here = (self._round.number, specialist.area)
        talks = [each for each in self._lab.campaign.consultations if (each.round, each.area) == here]
        proposed = (attempt for attempt in self._attempts() if attempt.proposal.author == "model")
        own = [attempt for attempt in proposed if attempt.proposal.area == specialist.area]
        has_results = bool(own) and all(attempt.outcome for attempt in own)
        return not talks or (len(talks) < _CONSULTATIONS and has_results)

    def _consult(self, specialist: Specialist) -> None:
        from horus_rules.agents.model import consult

        lab, table = self._lab, self._lab.bench.pilot.agent
        assert table
        lab.say(f"Round {self._round.number}: the {specialist.area} specialist consults {table.model}.")
        briefing = Briefing(
            area=specialist.area,
            round=self._round.number,
            findings=specialist.findings,
            report=self._report,
            capture=capture_of(lab, self._round),
            options=options_of(lab),
            command=lab.bench_with(self._round.kept).control.masked(lab.masker),
            source=lab.source,
            patches=self._pursuit.preparation.patches(),
            attempts=[attempt.model_copy(deep=True) for attempt in lab.campaign.attempts],
            workshop=workshop_for(lab.bench, lab.campaign.python),
            check_kernel=self._pursuit.preparation.check_kernel,
            masker=lab.masker,
            vet=lambda proposal: self._vetting.of_settings(proposal) or self._repeat(proposal),
            vet_code=self._vetting.of_code,
        )
        advice = consult(briefing, table, lab.folder, self._model)
        for proposal in advice.proposals:
            if not self._repeat(proposal):
                self._pursuit.add(proposal)
        lab.campaign.consultations.append(advice.consultation)
        lab.save()
        lab.say(f"It made {counted(len(advice.proposals), 'proposal')}. {advice.consultation.ended}".strip())

    def _why_nothing_is_left(self, specialists: list[Specialist], least_gain: float) -> str:
        floor = (
            f"{format_share(least_gain)} ({'the noise' if least_gain == self._lab.noise else 'the margin'})"
        )
        if left := [finding.rule for specialist in specialists for finding in specialist.findings]:
            return f"Nothing is left to try. Findings that could still gain over {floor}: {', '.join(left)}."
        return f"No finding's bound allows a gain above {floor}."


def _worth_of_advice(specialist: Specialist) -> float:
    return _AFTER_THE_RULES * max(specialist.worth(finding, "low") for finding in specialist.findings)
