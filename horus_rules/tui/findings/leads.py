"""The choices that enter offers on a finding."""

from collections.abc import Iterator
from dataclasses import replace

from horus_rules.diagnose.browse.evidence import Leads
from horus_rules.diagnose.browse.rows import Row, Rows
from horus_rules.diagnose.loaded import LoadedRun
from horus_rules.diagnose.report import Finding, Remedy
from horus_rules.render import wording
from horus_rules.render.names import short_name
from horus_rules.units import counted

Choice = tuple[str, str, Row | Rows | Remedy]  # its kind, its words, and where it leads


def choices(finding: Finding, leads: Leads, run: LoadedRun) -> Iterator[Choice]:
    for group, rows in leads.groups:
        title = f"{finding.rule}: {short_name(group.name or rows.table, 32)}"
        yield "Evidence", wording.evidence(group), replace(rows, title=title)
    for rows in leads.whole:
        if not any(len(rows.ids) == len(part.ids) for _, part in leads.groups) or len(leads.whole) > 1:
            title = f"{finding.rule}: {rows.title}"
            yield "Events", f"{len(rows.ids):,} {rows.title}", replace(rows, title=title)
    if count := len(leads.steps.ids):
        steps = replace(leads.steps, title=f"{finding.rule}: steps")
        yield "Steps", f"{counted(count, 'traced step')} during the evidence", steps
    for flag in leads.flags:
        (fields,) = run.values(flag)
        value = fields["effective"] or fields["requested"]
        yield "Flag", f"{fields['name']}{f' = {value}' if value else ''}", flag
    for remedy in finding.remedies:
        spelt = ", ".join(f"{change.action} {change.spelling}" for change in remedy.changes)
        yield "Try", f"{remedy.name.replace('_', ' ')}{f': {spelt}' if spelt else ''}", remedy
