"""A report's findings as a campaign and a bundle keep them."""

from horus_rules.agents.campaign import Opportunity
from horus_rules.agents.specialists import stake_of
from horus_rules.diagnose.report import Remedy, Report


def opportunities_in(report: Report) -> list[Opportunity]:
    """Best first."""
    return [
        Opportunity(
            **finding.model_dump(include={"rule", "area", "title", "message", "basis", "confidence"}),
            bound=stake_of(finding, report) or finding.bound,
            remedies=[*map(_in_words, finding.remedies)],
        )
        for finding in report.findings
    ]


def _in_words(remedy: Remedy) -> str:
    parts = [f"{'add' if c.action == 'set' else 'remove'} {c.spelling}" for c in remedy.changes]
    parts += [f"patch {patch.file}" for patch in remedy.patches]
    parts += [f"the kernel {remedy.kernel.template}"] if remedy.kernel else []
    return ". ".join(filter(None, [", ".join(parts), remedy.advice]))
