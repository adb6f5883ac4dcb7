"""Orders findings, and sets aside those that a cause explains or the settings suppress."""

from horus_rules.diagnose.report import Finding, Superseded, Suppressed
from horus_rules.settings import Settings

# Judgements, not measurements: a doubtful or costly finding must promise this much more to come first.
_CONFIDENCE = {"high": 1.0, "medium": 0.75, "low": 0.4}
_COST = {"low": 1.0, "medium": 0.85, "high": 0.7}
_LEAST_FOR_HIDDEN_WORK = 0.2


def sort_out(
    fired: list[Finding], settings: Settings
) -> tuple[list[Finding], list[Superseded], list[Suppressed]]:
    by_rule = {finding.rule: finding for finding in fired}
    shown, superseded, suppressed = [], [], []
    for finding in sorted(fired, key=lambda each: _rank(each, by_rule)):
        fields = dict(finding)
        fields["supersedes"] = [name for name in finding.supersedes if name in by_rule]
        reasons = [
            each.reason
            for each in settings.suppress
            if each.rule == finding.rule and (each.up_to is None or at_stake(finding, by_rule) <= each.up_to)
        ]
        if reasons:
            suppressed.append(Suppressed(**fields, reason=reasons[0]))
        elif causes := [cause.rule for cause in fired if finding.rule in cause.supersedes]:
            superseded.append(Superseded(**fields, by=causes))
        else:
            shown.append(Finding(**fields))
    return shown, superseded, suppressed


def _rank(finding: Finding, by_rule: dict[str, Finding]) -> tuple[float, float, str]:
    weight = max(weight_of(finding, cost) for cost in {"high", *(remedy.cost for remedy in finding.remedies)})
    return -at_stake(finding, by_rule) * weight, -weight, finding.rule


def weight_of(finding: Finding, cost: str) -> float:
    """How much of its bound counts, with a remedy of this cost."""
    on_path = max(1 - (finding.off_path or 0), _LEAST_FOR_HIDDEN_WORK)
    return _CONFIDENCE[finding.confidence] * _COST[cost] * on_path


def at_stake(finding: Finding, by_rule: dict[str, Finding]) -> float:
    """A cause takes the place of the largest symptom that it hides."""
    symptoms = (at_stake(by_rule[name], by_rule) for name in finding.supersedes if name in by_rule)
    return max(finding.bound or 0, *symptoms, 0)
