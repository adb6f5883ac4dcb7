"""What there is to try: each finding's remedies, and a change of the user's own."""

from collections.abc import Iterator
from dataclasses import dataclass

from textual.content import Content

from horus_rules.diagnose.report import Finding, Remedy, Report
from horus_rules.render import wording
from horus_rules.tui.status import badge
from horus_rules.tui.text import diff_lines, plain, prose
from horus_rules.tui.widgets.document import BLANK, Part, hanging, labelled

_OWN = (
    "Any flags or variables, or another whole command. It is run beside the pilot file's command, on fresh "
    "servers, and is kept only if it is faster and its answers are no worse."
)
_BY_HAND = (
    "This takes more than flags, so make the change yourself and give what switches it on, such as "
    "`PYTHONPATH=` and the folder of a patched copy of the engine."
)


@dataclass(frozen=True)
class Offer:
    finding: Finding | None = None
    remedy: Remedy | None = None

    @property
    def name(self) -> str:
        change = self.remedy.name if self.remedy else "a change of your own"
        return f"{self.finding.rule}: {change}" if self.finding else change

    @property
    def is_ready(self) -> bool:
        """Whether it can be planned without the user's giving a change."""
        return bool(self.remedy and self.remedy.is_of_flags)

    @property
    def state(self) -> str:
        if not (self.finding and self.remedy):
            return "to try"
        if any(trial.remedy == self.remedy.name and trial.result != "open" for trial in self.finding.trials):
            return "tested"
        return "to try" if self.is_ready else "by hand"

    @property
    def summary(self) -> str:
        if not (remedy := self.remedy):
            return "flags, variables or another command"
        parts = [f"{'without ' * (each.action == 'unset')}{each.spelling}" for each in remedy.changes]
        parts += (f"patch {patch.file}" for patch in remedy.patches)
        parts += [f"kernel {remedy.kernel.template}"] if remedy.kernel else []
        return ", ".join(dict.fromkeys(parts)) or remedy.advice or ""

    def described(self, report: Report) -> Iterator[Part]:
        if not (self.finding and self.remedy):
            yield prose(_OWN)
            return
        finding = self.finding
        yield hanging(badge(finding.status) + " ", plain(finding.title, "bold"))
        yield from labelled(
            [
                ("Remedy", wording.remedy(self.remedy, report, verbose=True)),
                ("Bound", wording.bound(finding, report)),
                *(("Tested", wording.trial(each)) for each in finding.trials),
            ]
        )
        yield from self.by_hand()

    def by_hand(self) -> Iterator[Content]:
        """What the user has to do, with the diff of a patch."""
        if self.remedy and not self.is_ready:
            yield from (BLANK, prose(_BY_HAND, "$foreground-muted"))
            for patch in self.remedy.patches:
                yield BLANK
                yield from diff_lines(wording.patch_text(patch))


def offers(report: Report) -> list[Offer]:
    return [*(Offer(finding, each) for finding in report.findings for each in finding.remedies), Offer()]
