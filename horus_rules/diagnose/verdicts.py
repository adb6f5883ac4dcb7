"""Gives each rule one of its three answers: a finding, cleared, or needs."""

from dataclasses import dataclass

from horus_rules.diagnose import report
from horus_rules.diagnose.analysis import Analysis, Subject
from horus_rules.diagnose.evidence import off_path, summarise
from horus_rules.diagnose.remedies import fill_in
from horus_rules.graph.table import follow
from horus_rules.lang import ir
from horus_rules.lang.declarations import BASES, Guard, Rule, Sentence
from horus_rules.lang.operators import scalar
from horus_rules.lang.reads import evidence_read
from horus_rules.lang.traversal import free_variables
from horus_rules.lang.types import Entity
from horus_rules.units import format_share

Verdict = report.Finding | report.Cleared | report.Need


@dataclass(frozen=True)
class Outcome:
    """Of one device, host or server."""

    subject: Subject
    fires: bool
    computed: float | None
    lacking: set[str]

    @property
    def bound(self) -> float | None:
        return None if self.computed is None else min(max(self.computed, 0.0), 1.0)


def answer(rule: Rule, analysis: Analysis) -> Verdict:
    run = Subject(analysis)
    # An input with no serving in it clears nothing, not even as beside the point.
    of_run = [guard for guard in rule.guards if not free_variables(guard.test)] * analysis.shows_serving
    if failed := _failed_guard(of_run, run):
        return _not_applying(rule, failed)
    is_of_run = rule.subject.element is ir.RUN
    if unmet := analysis.lacking_anywhere(rule.needs) if is_of_run else analysis.lacking_wholly(rule.needs):
        return _need(rule, unmet, analysis)

    every = outcomes(rule, analysis)
    excluded = [_failed_guard(list(rule.guards), outcome.subject) for outcome in every]
    judged = [outcome for outcome, guard in zip(every, excluded, strict=True) if not guard]
    seen = (outcome for outcome in judged if not outcome.lacking)
    analysis.warnings += filter(None, (_say(rule.warn, outcome.subject) for outcome in seen))
    if fired := [outcome for outcome in judged if outcome.fires and not outcome.lacking]:
        return _finding(rule, fired, analysis)
    if unmet := set().union(*(outcome.lacking for outcome in judged)):
        return _need(rule, unmet, analysis)
    if not judged:
        return _not_applying(rule, next(iter(excluded), None))
    # The device that came nearest to firing speaks for all.
    message = _say(rule.otherwise, judged[0].subject) or "Its condition does not hold."
    return report.Cleared(rule=rule.name, area=rule.area, message=message, bound=judged[0].bound)


def outcomes(rule: Rule, analysis: Analysis) -> list[Outcome]:
    """Largest bound first."""
    columns = [scalar(rule.subject.element), rule.when or ir.FALSE, rule.bound]
    found = []
    for row_id, fires, bound in analysis.evaluator.rows(rule.subject, columns):
        subject = Subject(analysis, rule.subject, row_id)
        found.append(Outcome(subject, bool(fires), bound, subject.lacking(rule.needs)))
    return sorted(found, key=lambda outcome: -(outcome.bound or 0))


def firing(rule: Rule, analysis: Analysis) -> list[Outcome]:
    """Those that its finding is about."""
    fired = (each for each in outcomes(rule, analysis) if each.fires and not each.lacking)
    return [each for each in fired if not _failed_guard(list(rule.guards), each.subject)]


def name_of(subject: Subject) -> str:
    graph, row = subject.analysis.graph, subject.row_id
    match subject.rows.element.type:
        case Entity("devices"):
            return f"rank {graph['devices'].rank[row]}"
        case Entity("hosts" | "servers" as table):
            return graph.text(graph[table].name[row]) or f"{table[:-1]} {row}"
    return "the run"


def _failed_guard(guards: list[Guard], subject: Subject) -> Guard | None:
    """A guard that rests on lacking evidence has not failed: the rule will ask for that."""
    known = (guard for guard in guards if not subject.lacking(evidence_read(guard.test)))
    return next((guard for guard in known if not subject.holds(guard.test)), None)


def _not_applying(rule: Rule, guard: Guard | None) -> report.Cleared:
    message = f"Does not apply: it is for `{guard.text}`." if guard else "Does not apply to this input."
    return report.Cleared(rule=rule.name, area=rule.area, message=message, applies=False)


def _need(rule: Rule, unmet: set[str], analysis: Analysis) -> report.Need:
    kind, missing, how = analysis.most_basic(unmet)
    return report.Need(rule=rule.name, area=rule.area, kind=kind, missing=missing, how=how)


def _finding(rule: Rule, fired: list[Outcome], analysis: Analysis) -> report.Finding:
    subject, computed = fired[0].subject, fired[0].computed
    if computed is not None and not -0.01 < computed < 1.01:
        said = format_share(computed)
        analysis.warnings.append(f"The bound of `{rule.name}` came to {said} of the window, which cannot be.")
    basis = max(rule.basis, analysis.basis(rule.bound), key=BASES.index)
    confidence = subject.values(rule.confidence)[0] if rule.confidence else None
    remedies = (fill_in(remedy, subject) for remedy in rule.remedies)
    return report.Finding.model_validate(
        {
            "rule": rule.name,
            "area": rule.area,
            "title": rule.title,
            "message": _where(fired) + (_say(rule.say, subject) or rule.title),
            "bound": fired[0].bound,
            "basis": basis,
            "confidence": confidence or ("high" if basis == "measured" else "medium"),
            "ranks": _ranks(rule, [outcome.subject.row_id for outcome in fired], analysis),
            "evidence": [group for events in rule.evidence for group in summarise(events, subject)],
            "remedies": [remedy for remedy in remedies if remedy],
            "off_path": off_path(rule.evidence, subject),
            "supersedes": [each.rule for each in rule.supersedes if subject.holds(each.guard)],
        }
    )


def _where(fired: list[Outcome]) -> str:
    """Among several servers the figures and the bound are those of the worst."""
    worst = fired[0].subject
    if worst.rows.element.type != Entity("servers") or len(worst.analysis.graph["servers"]) < 2:
        return ""
    return (
        f"On {name_of(worst)}"
        + f" (the worst of {len(fired)} servers that have this)" * (len(fired) > 1)
        + ": "
    )


def _say(sentences: tuple[Sentence, ...], subject: Subject) -> str:
    return " ".join(subject.text(sentence.message) for sentence in sentences if subject.holds(sentence.guard))


def _ranks(rule: Rule, row_ids: list[int], analysis: Analysis) -> list[int]:
    devices = analysis.graph["devices"]
    owners = {
        Entity("devices"): range(len(devices)),
        Entity("hosts"): devices.host.tolist(),
        Entity("servers"): follow(analysis.graph["hosts"].server, devices.host).tolist(),
    }
    assert isinstance(rule.subject.element.type, Entity)
    owner_of = owners.get(rule.subject.element.type, [0] * len(devices))
    return sorted(
        rank for rank, owner in zip(devices.rank.tolist(), owner_of, strict=True) if owner in row_ids
    )
