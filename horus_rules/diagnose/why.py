"""Shows a rule's working: each value in it, and the conditions that held or failed."""

from collections.abc import Iterator

from horus_rules.diagnose import report
from horus_rules.diagnose.analysis import Analysis, Subject, unit
from horus_rules.diagnose.answers import SubjectWorking, Why, Working
from horus_rules.diagnose.check import attempt
from horus_rules.diagnose.ranking import sort_out
from horus_rules.diagnose.selection import selected
from horus_rules.diagnose.verdicts import name_of, outcomes
from horus_rules.errors import HorusError
from horus_rules.graph.schema import NODES
from horus_rules.lang import ir
from horus_rules.lang.blocks import Block
from horus_rules.lang.checker import anything, check
from horus_rules.lang.declarations import Rule
from horus_rules.lang.evaluate import EvaluationError
from horus_rules.lang.functions import intervals, summaries
from horus_rules.lang.ir import Collection, Record, Value
from horus_rules.lang.members import member
from horus_rules.lang.operators import Mistake, condition, element_type, scalar
from horus_rules.lang.parser import subtrees, tokens
from horus_rules.lang.reads import is_constant
from horus_rules.lang.rules import joined_by
from horus_rules.lang.scope import Named
from horus_rules.lang.source import Syntax
from horus_rules.lang.types import BOOL, Entity, Quantity, Text
from horus_rules.units import counted, format_value

_TAKEN_APART = {"compare", "in_", "not_in", "is_known", "is_missing", "add", "subtract", "multiply", "divide"}


def explain_answer(rule: Rule, analysis: Analysis) -> Why:
    verdict = attempt(rule, analysis)
    if isinstance(verdict, report.Failure):
        raise HorusError(f"The rule `{rule.name}` has no answer: {verdict.cause}.")
    try:
        subjects = analysis.in_time(lambda: list(_subjects(rule, analysis)))
    except EvaluationError as error:
        raise HorusError(f"A value in `{rule.name}` cannot be shown: {error}.") from None
    is_need = isinstance(verdict, report.Need)
    return Why(
        rule=rule.name,
        title=rule.title,
        place=str(rule.place),
        answer="needs" if is_need else "finding" if isinstance(verdict, report.Finding) else "cleared",
        message=f"{verdict.missing}. {verdict.how}" if isinstance(verdict, report.Need) else verdict.message,
        remarks=list(_remarks(rule, verdict, analysis)),
        subjects=sorted(subjects, key=lambda each: not each.fires),
    )


def _subjects(rule: Rule, analysis: Analysis) -> Iterator[SubjectWorking]:
    """Those that its `for ... if` leaves out too, since that may be the reason."""
    everyone = ir.Branch(rule.subject.element, rule.subject.generators)
    judged = {outcome.subject.row_id: outcome for outcome in outcomes(rule, analysis)}
    rows = [row for (row,) in analysis.evaluator.rows(everyone, [scalar(everyone.element)])]
    for row in [*judged, *(row for row in rows if row not in judged)]:
        subject = Subject(analysis, everyone, row)
        lacking = sorted(subject.lacking(rule.needs))
        applies = all(subject.holds(guard.test) for guard in rule.guards)
        yield SubjectWorking(
            subject=name_of(subject),
            fires=row in judged and judged[row].fires and applies and not lacking,
            lacking=lacking,
            workings=list(_workings(rule, subject)),
        )


def _remarks(rule: Rule, verdict: object, analysis: Analysis) -> Iterator[str]:
    """Why a finding may be absent from the report."""
    running = selected(analysis.program, analysis.settings)
    if rule.name not in (each.name for each in running):
        yield "`select` or `ignore` leaves this rule out of the report."
    if isinstance(verdict, report.Finding):
        causes = [
            attempt(each, analysis) for each in running if rule.name in (s.rule for s in each.supersedes)
        ]
        fired = [each for each in (verdict, *causes) if isinstance(each, report.Finding)]
        _, superseded, suppressed = sort_out(fired, analysis.settings)
        yield from (f"It is superseded by {', '.join(s.by)}." for s in superseded if s.rule == rule.name)
        yield from (f"It is suppressed: {s.reason}" for s in suppressed if s.rule == rule.name)


def _workings(rule: Rule, subject: Subject) -> Iterator[Working]:
    block = Block(rule.syntax, rule.scope)
    for parameter in rule.parameters:
        origin = f" (the default is {parameter.default})" if parameter.given else ""
        yield Working(text=f"param {parameter.place.text}", shown=_shown(parameter.value, subject) + origin)
    for keyword, kind in (("for ... if", "subject"), ("applies if", "applies")):
        for test in (test for clause in block.all(kind) for test in subtrees(clause)):
            yield _working(test, rule, subject, f"{keyword} ")
    for clause in block.all("let"):
        binding = rule.scope.names[tokens(clause)[0]]
        assert isinstance(binding, Named) and binding.value
        named = f"let {binding.place.text}"
        if _is_condition(binding.value):
            yield _working(subtrees(clause)[0], rule, subject, f"{named} = ")
        else:
            yield Working(text=named, shown=_shown(binding.value, subject))
    for clause in block.all("when"):
        yield _working(subtrees(clause)[0], rule, subject, "when ")
    for clause in block.all("bound"):
        yield Working(text=rule.scope.source.place(clause).one_line, shown=_shown(rule.bound, subject))
    for remedy in (Block(clause, rule.scope) for clause in block.all("remedy")):
        for clause in remedy.all("when"):
            yield _working(subtrees(clause)[0], rule, subject, f"remedy {remedy.name} when ")


def _working(syntax: Syntax, rule: Rule, subject: Subject, lead: str = "") -> Working:
    value, text = check(syntax, rule.scope, anything), lead + rule.scope.source.place(syntax).one_line
    operands: list[Syntax] = []
    if syntax.data in ("and_", "or_"):
        operands = list(joined_by(syntax.data, syntax))
    elif syntax.data == "not_" or syntax.data in _TAKEN_APART:
        written = (each for each in subtrees(syntax) if each.data != "comparator")
        operands = [e for e in written if e.data == "name" or not is_constant(check(e, rule.scope, anything))]
    return Working(
        text=text,
        shown=_shown(value, subject),
        holds=subject.holds(condition(value)) if _is_condition(value) else None,
        parts=[_working(each, rule, subject) for each in operands],
    )


def _is_condition(value: Value) -> bool:
    return not isinstance(value, Collection) and value.type == BOOL


def _shown(value: Value, subject: Subject) -> str:
    if isinstance(value, Collection):
        return _collection(value, subject)
    if isinstance(value, Record):
        if not subject.holds(value.exists):
            return format_value(None, None)
        return ", ".join(f"{name}: {_shown(member(value, name), subject)}" for name in value.fields)
    if isinstance(value.type, Entity):
        return _shown(member(value, NODES[value.type.table].label), subject)
    return format_value(subject.values(value)[0], unit(value))


def _collection(values: Collection, subject: Subject) -> str:
    kinds = {branch.element.type for branch in values.branches}
    if all(isinstance(kind, Quantity | Text) or kind == BOOL for kind in kinds) and _is_uniform(values):
        return f"[{subject.text((values,))}]"
    rows = Collection(tuple(branch.giving(ir.RUN) for branch in values.branches))
    (count,) = subject.values(summaries.count(rows))
    if count is None:
        return format_value(None, None)
    kind = kinds.pop() if len(kinds) == 1 else None
    noun = NODES[kind.table].name.lower() if isinstance(kind, Entity) else "element"
    shown = counted(count, noun, kind.table if isinstance(kind, Entity) else "")
    if all(intervals.is_event(branch.element) for branch in values.branches):
        shown += f", covering {_shown(intervals.covered(values), subject)}"
    return shown


def _is_uniform(values: Collection) -> bool:
    try:
        element_type(values)
    except Mistake:
        return False
    return True
