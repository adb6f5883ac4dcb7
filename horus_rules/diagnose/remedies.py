"""Fills a rule's remedy in with the trace's values, for the engine at hand."""

from horus_rules.diagnose import report
from horus_rules.diagnose.analysis import Subject
from horus_rules.engines.flags import spell
from horus_rules.lang.declarations import Remedy


def fill_in(remedy: Remedy, subject: Subject) -> report.Remedy | None:
    """None where its guard fails, or it has nothing for this engine."""
    if not subject.holds(remedy.when):
        return None
    changes, engine = [], subject.analysis.graph.notes.engine
    for change in remedy.changes:
        value = subject.values(change.value)[0] if change.value else None
        if engine in (None, change.engine) and (value is not None or change.action == "unset"):
            changes.append(
                report.Change(
                    engine=change.engine,
                    action=change.action,
                    flag=change.flag,
                    value=value,
                    spelling=spell(change.flag, value),
                )
            )
    kernel = None
    if template := remedy.kernel:
        arguments = dict(zip(template.arguments, subject.values(*template.arguments.values()), strict=True))
        kernel = report.KernelTemplate(template=template.name, arguments=arguments)
    if remedy.changes and not changes and not kernel:
        return None
    return report.Remedy(
        name=remedy.name,
        changes=changes,
        kernel=kernel,
        advice=subject.text(remedy.advice) if remedy.advice else None,
        watch=report.Watch(metric=remedy.watch[0], direction=remedy.watch[1]) if remedy.watch else None,
        risk=subject.text(remedy.risk) if remedy.risk else None,
    )
