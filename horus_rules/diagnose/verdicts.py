"""Gives each rule one of its three answers: a finding, cleared, or needs."""

from dataclasses import dataclass

from horus_rules.diagnose import report
from horus_rules.diagnose.analysis import Analysis, Subject
from horus_rules.diagnose.evidence import summarise
from horus_rules.diagnose.remedies import fill_in
from horus_rules.graph.table import follow
from horus_rules.lang import ir
from horus_rules.lang.declarations import BASES, Rule, Sentence
from horus_rules.lang.evaluate import only
from horus_rules.lang.types import BOOL, Entity


@dataclass(frozen=True)
class _Outcome:
    row_id: int
    fires: bool
    bound: float | None
    lacking: set[str]


def answer(rule: Rule, analysis: Analysis) -> report.Finding | report.Cleared | report.Need:
    kind = rule.subject.element.type
    if unmet := rule.needs & (analysis.lacking_anywhere() if kind == ir.RUN.type else analysis.lacking()):
        return _need(rule, unmet, analysis)

    columns = [rule.subject.element, rule.when or ir.Const(False, BOOL), rule.bound]
    outcomes = [
        _Outcome(
            row_id,
            bool(fires),
            None if bound is None else min(max(bound, 0.0), 1.0),
            analysis.lacking(kind, row_id),
        )
        for row_id, fires, bound in analysis.evaluator.rows(rule.subject, columns)
    ]
    outcomes.sort(key=lambda outcome: -(outcome.bound or 0))
    if fired := [outcome for outcome in outcomes if outcome.fires and not rule.needs & outcome.lacking]:
        return _finding(rule, fired, analysis)
    if unmet := rule.needs & set().union(*(outcome.lacking for outcome in outcomes)):
        return _need(rule, unmet, analysis)
    if not outcomes:
        return report.Cleared(
            rule=rule.name, area=rule.area, message="Does not apply to this input.", applies=False
        )
    # The device that came nearest to firing speaks for all.
    message = _say(rule.otherwise, _subject(rule, outcomes[0], analysis))
    return report.Cleared(
        rule=rule.name,
        area=rule.area,
        message=message or "Its condition does not hold.",
        bound=outcomes[0].bound,
    )


def _need(rule: Rule, unmet: frozenset[str], analysis: Analysis) -> report.Need:
    most_basic = next(kind for name, kind in analysis.program.evidence.items() if name in unmet)
    run = Subject(analysis)
    return report.Need(
        rule=rule.name, area=rule.area, missing=run.text(most_basic.missing), how=run.text(most_basic.how)
    )


def _finding(rule: Rule, fired: list[_Outcome], analysis: Analysis) -> report.Finding:
    worst = fired[0]
    subject = _subject(rule, worst, analysis)
    basis = max(rule.basis, analysis.basis(rule.bound), key=BASES.index)
    confidence = subject.values(rule.confidence)[0] if rule.confidence else None
    remedies = (fill_in(remedy, subject, analysis.graph.notes.engine) for remedy in rule.remedies)
    return report.Finding.model_validate(
        {
            "rule": rule.name,
            "area": rule.area,
            "title": rule.title,
            "message": _where(rule, fired, analysis) + (_say(rule.say, subject) or rule.title),
            "bound": worst.bound,
            "basis": basis,
            "confidence": confidence or ("high" if basis == "measured" else "medium"),
            "ranks": _ranks(rule, [outcome.row_id for outcome in fired], analysis),
            "evidence": [group for events in rule.evidence for group in summarise(events, subject, analysis)],
            "remedies": [remedy for remedy in remedies if remedy],
        }
    )


def _where(rule: Rule, fired: list[_Outcome], analysis: Analysis) -> str:
    """Among several servers the figures and the bound are those of the worst."""
    servers = analysis.graph["servers"]
    if rule.subject.element.type != Entity("servers") or len(servers) < 2:
        return ""
    name = analysis.graph.texts[servers.name[fired[0].row_id]]
    return f"On {name}" + f" (the worst of {len(fired)} servers that have this)" * (len(fired) > 1) + ": "


def _subject(rule: Rule, outcome: _Outcome, analysis: Analysis) -> Subject:
    return Subject(analysis, only(rule.subject, outcome.row_id), outcome.lacking)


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
