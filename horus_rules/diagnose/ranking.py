"""Orders findings, and sets aside those that a cause explains or the settings suppress."""

from horus_rules.diagnose.report import Finding, Superseded, Suppressed
from horus_rules.settings import Settings


def sort_out(
    fired: list[Finding], settings: Settings
) -> tuple[list[Finding], list[Superseded], list[Suppressed]]:
    names = {finding.rule for finding in fired}
    shown, superseded, suppressed = [], [], []
    for finding in sorted(fired, key=lambda each: (each.bound is None, -(each.bound or 0), each.rule)):
        fields = dict(finding)
        fields["supersedes"] = [name for name in finding.supersedes if name in names]
        reasons = [
            each.reason
            for each in settings.suppress
            if each.rule == finding.rule and (each.up_to is None or (finding.bound or 0) <= each.up_to)
        ]
        if reasons:
            suppressed.append(Suppressed(**fields, reason=reasons[0]))
        elif causes := [cause.rule for cause in fired if finding.rule in cause.supersedes]:
            superseded.append(Superseded(**fields, by=causes))
        else:
            shown.append(Finding(**fields))
    return shown, superseded, suppressed
