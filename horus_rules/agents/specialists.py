"""The seven specialists, one an area. With no language model, each offers the remedies of its findings."""

from collections.abc import Iterator
from dataclasses import dataclass

from horus_rules.agents.campaign import Attempt
from horus_rules.agents.proposals import Configuration, Kernel, Proposal
from horus_rules.diagnose.ranking import at_stake, weight_of
from horus_rules.diagnose.report import Change, Finding, Remedy, Report
from horus_rules.engines.serving import Engine
from horus_rules.lab.overlay import Edit
from horus_rules.lab.verify.claims import words_of


@dataclass(frozen=True)
class Offer:
    """One candidate: a proposal, or a search that begins with it."""

    proposal: Proposal
    worth: float  # its finding's bound, weighed by the confidence and the cost
    ranges: tuple[Change, ...] = ()

    def made(self, attempt: Attempt) -> bool:
        ours, theirs = self.proposal, attempt.proposal
        is_alike = (ours.author, ours.rule, ours.name) == (theirs.author, theirs.rule, theirs.name)
        return is_alike and (bool(self.ranges) or ours.is_same_change(theirs))


@dataclass(frozen=True)
class Specialist:
    area: str
    report: Report
    engine: Engine
    least_gain: float  # that could be told from the noise

    @property
    def findings(self) -> list[Finding]:
        """Best first."""
        least_bound = 1 - 1 / (1 + self.least_gain)
        own = (finding for finding in self.report.findings if finding.area == self.area)
        return [finding for finding in own if stake_of(finding, self.report) > least_bound]

    def offers(self) -> Iterator[Offer]:
        for finding in self.findings:
            for remedy in finding.remedies:
                if proposal := self._proposal(finding, remedy):
                    ranges = (c for c in remedy.changes if c.search and c.engine == self.engine.name)
                    yield Offer(proposal, self.worth(finding, remedy.cost), tuple(ranges))

    def worth(self, finding: Finding, cost: str) -> float:
        return stake_of(finding, self.report) * weight_of(finding, cost)

    def _proposal(self, finding: Finding, remedy: Remedy) -> Proposal | None:
        """None for a remedy that is advice alone."""
        words, without = words_of(remedy, self.engine)
        patches = (patch for patch in remedy.patches if patch.engine == self.engine.name)
        edits = tuple(Edit(file=patch.file, old=patch.old, new=patch.new) for patch in patches)
        if not (words or without or edits or remedy.kernel):
            return None
        return Proposal(
            area=self.area,
            rule=finding.rule,
            name=remedy.name,
            reason=finding.message,
            configuration=Configuration(words=words, without=without),
            edits=edits,
            kernel=Kernel(**dict(remedy.kernel)) if remedy.kernel else None,
        )


def stake_of(finding: Finding, report: Report) -> float:
    fired = (*report.findings, *report.superseded, *report.suppressed)
    return at_stake(finding, {each.rule: each for each in fired})
