"""The events that a finding rests on, one by one, and the places that it leads to."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from horus_rules.diagnose.analysis import Analysis, Subject
from horus_rules.diagnose.browse import listing
from horus_rules.diagnose.browse.links import device_of, events_of, flags_named, steps_during
from horus_rules.diagnose.browse.rows import Events, Row, Rows
from horus_rules.diagnose.report import Evidence, Finding
from horus_rules.diagnose.verdicts import name_of, outcomes
from horus_rules.graph.table import Array
from horus_rules.lang.declarations import Rule
from horus_rules.lang.functions.intervals import column
from horus_rules.lang.ir import Branch, Collection, Record, within
from horus_rules.lang.types import Entity


@dataclass(frozen=True)
class Leads:
    groups: list[tuple[Evidence, Rows]]  # the report's groups of evidence, longest first
    whole: list[Rows]  # all the evidence, on each device, host or server that the rule fired on
    steps: Rows  # the traced steps during the evidence of the worst of those
    flags: list[Row]  # those that a remedy changes


def evidence(rule: Rule, analysis: Analysis) -> list[Events]:
    """Those with the largest bound come first."""
    return [events for own in _by_subject(rule, analysis) for events in own]


def leads(finding: Finding, analysis: Analysis) -> Leads:
    graph, by_subject = analysis.graph, _by_subject(analysis.program.rule(finding.rule), analysis)
    worst = next(iter(by_subject), [])
    groups = []
    for group in finding.evidence:
        of_its_kind = (each.rows for each in worst if each.rows and each.rows.table == group.collection)
        alike = (listing.named(graph, rows, group.name) for rows in of_its_kind)
        if rows := next((rows for rows in alike if len(rows.ids) == group.count), None):
            groups.append((group, listing.sorted_by(graph, rows, "duration", descending=True)))
    whole = [each.rows for own in by_subject for each in own if each.rows]
    steps = np.unique(np.concatenate([np.arange(0), *(steps_during(graph, each).ids for each in worst)]))
    changed = dict.fromkeys(change.flag for remedy in finding.remedies for change in remedy.changes)
    return Leads(groups, whole, Rows("steps", "steps", steps), flags_named(graph, [*changed]))


def _by_subject(rule: Rule, analysis: Analysis) -> list[list[Events]]:
    every = outcomes(rule, analysis) if rule.evidence else []
    fired = [
        outcome.subject
        for outcome in every
        if outcome.fires and not outcome.lacking and all(outcome.subject.holds(g.test) for g in rule.guards)
    ]
    return [[*_events(rule, each, f" on {name_of(each)}" * (len(every) > 1))] for each in fired]


def _events(rule: Rule, subject: Subject, where: str) -> Iterator[Events]:
    graph = subject.analysis.graph
    for branch in (branch for events in rule.evidence for branch in events.branches):
        event = branch.element
        if isinstance(event.type, Entity):
            table, (ids,) = str(event.type.table), _columns(branch, Record.of(id=event), subject)
            found = events_of(graph, Rows("", table, np.unique(ids)), table + where)
        else:
            parts = Record.of(**{name: column(event, name) for name in ("start", "end", "owner")})
            start, end, owner = np.unique(_columns(branch, parts, subject), axis=1)
            found = Events("intervals" + where, start, end, device_of(graph, owner), None)
        if found and len(found.start):
            yield found


def _columns(branch: Branch, record: Record, subject: Subject) -> list[Array]:
    rows = within(subject.row, branch).giving(record)
    table = subject.analysis.evaluator.table(Collection((rows,))).drop_null()
    return [each.to_numpy().astype(np.int64) for each in table.columns]
