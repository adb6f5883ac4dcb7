"""Reads each `expect` into a function that gives what it found instead, or None if it is met."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from horus_rules.authoring.testing.constants import constant, fold
from horus_rules.diagnose.analysis import Analysis, Subject
from horus_rules.diagnose.check import attempt
from horus_rules.diagnose.report import Cleared, Failure, Finding, Need
from horus_rules.diagnose.verdicts import Verdict, outcomes
from horus_rules.lang import ir
from horus_rules.lang.blocks import Block, plain_text, printable
from horus_rules.lang.checker import anything, check
from horus_rules.lang.declarations import Rule
from horus_rules.lang.literals import CONFIDENCE
from horus_rules.lang.operators import Mistake, check_choice, condition, scalar
from horus_rules.lang.parser import subtrees, tokens
from horus_rules.lang.program import Program
from horus_rules.lang.reads import BASELINE, is_constant
from horus_rules.lang.rules import joined_by
from horus_rules.lang.source import Place, Syntax, every
from horus_rules.lang.types import DURATION, NOTHING, NUMBER, SHARE
from horus_rules.units import format_duration

# A bound's tolerance is half a percentage point, or a twentieth of the bound if that is less.
_POINTS, _PART, _ROUNDING = 0.005, 0.05, 1e-9


@dataclass
class Trial:
    """A rule's answer on a test's input."""

    rule: Rule
    analysis: Analysis
    verdict: Verdict

    @cached_property
    def subject(self) -> Subject | None:
        """The one that the answer speaks of. As in `when`, it takes what there is, whatever is lacking."""
        found = sorted(outcomes(self.rule, self.analysis), key=lambda o: not o.fires or bool(o.lacking))
        return replace(found[0].subject, trusting=True) if found else None


Judge = Callable[[Trial], str | None]


@dataclass(frozen=True)
class Expectation:
    place: Place
    judge: Judge


def read_expectation(clause: Syntax, test: Block, rule: Rule, program: Program) -> Expectation:
    reader = _Reader(test, rule, program)
    return Expectation(test.scope.source.place(clause), getattr(reader, clause.data)(clause))


def described(verdict: Verdict | Failure) -> str:
    match verdict:
        case Finding():
            return f"a finding with bound {_share(verdict.bound)}: {verdict.message}"
        case Cleared():
            return f"cleared: {verdict.message}"
        case Need():
            return f"needs {verdict.kind}: {verdict.missing}"
    return f"no answer: {verdict.cause}"


@dataclass
class _Reader:
    """A method for each of the grammar's expectations."""

    test: Block
    rule: Rule
    program: Program

    def expect_finding(self, clause: Syntax) -> Judge:
        readers = {"expected_bound": self._bound, "confidence": self._confidence}
        parts = every(lambda part: readers.get(part.data, self._ranks)(part), subtrees(clause))
        return _of_finding(lambda f, trial: ", ".join(filter(None, (p(f, trial) for p in parts))) or None)

    def expect_cleared(self, clause: Syntax) -> Judge:
        return lambda trial: None if isinstance(trial.verdict, Cleared) else described(trial.verdict)

    def expect_needs(self, clause: Syntax) -> Judge:
        kinds = [self.test.word(name, "a kind of evidence", self.program.evidence) for name in tokens(clause)]

        def judge(trial: Trial) -> str | None:
            need = trial.verdict
            met = isinstance(need, Need) and kinds in ([], [need.kind.removeprefix(f"{BASELINE}.")])
            return None if met else described(need)

        return judge

    def expect_says(self, clause: Syntax) -> Judge:
        wanted = plain_text(subtrees(clause)[0])

        def judge(trial: Trial) -> str | None:
            verdict = trial.verdict
            said = f"{verdict.missing}. {verdict.how}" if isinstance(verdict, Need) else verdict.message
            return None if wanted in said else f'"{said}"'

        return judge

    def expect_remedy(self, clause: Syntax) -> Judge:
        name, wanted = self._remedy(clause), "".join(map(plain_text, subtrees(clause)))

        def judge(finding: Finding, trial: Trial) -> str | None:
            offered = [remedy for remedy in finding.remedies if remedy.name == name]
            if not offered:
                return _remedies(finding)
            said = [text for remedy in offered for text in _texts(remedy.model_dump(exclude={"name"}))]
            spelled = " ".join(change.spelling for remedy in offered for change in remedy.changes)
            shown = " ".join(filter(None, [spelled, *(remedy.advice for remedy in offered)]))
            return None if any(wanted in text for text in (shown, *said)) else f'"{shown}"'

        return _of_finding(judge)

    def expect_no_remedy(self, clause: Syntax) -> Judge:
        name = self._remedy(clause)
        return _of_finding(lambda f, _: _remedies(f) if any(r.name == name for r in f.remedies) else None)

    def expect_hides(self, clause: Syntax) -> Judge:
        name = self.test.word(tokens(clause)[0], "a rule", self.program.declared.rules)

        def judge(finding: Finding, trial: Trial) -> str | None:
            symptom = attempt(trial.analysis.program.rule(name), trial.analysis)
            if not isinstance(symptom, Finding):
                return f"nothing to hide, since `{name}` gives {described(symptom)}"
            return None if name in finding.supersedes else f"both fire, and `{name}` is not superseded"

        return _of_finding(judge)

    def expect_true(self, clause: Syntax) -> Judge:
        written, own = subtrees(clause)[0], self.test.scope
        names = self.rule.scope.names
        scope = replace(own, names=type(names)(*names.maps, *own.names.maps))
        test = check(written, scope, condition)

        def figures(subject: Subject) -> Iterator[str]:
            for part in joined_by("and_", written):
                sides = subtrees(part)[::2] if part.data == "compare" else [part]
                for side, value in ((side, check(side, scope, anything)) for side in sides):
                    with suppress(Mistake):
                        if not is_constant(printable(value)):
                            yield f"{scope.source.place(side).one_line} is {subject.text((value,))}"

        def judge(trial: Trial) -> str | None:
            if not (subject := trial.subject):
                return f"nothing that the rule runs over; it gives {described(trial.verdict)}"
            return None if subject.holds(test) else "; ".join(figures(subject)) or "it does not hold"

        return judge

    def _remedy(self, clause: Syntax) -> str:
        names = [remedy.name for remedy in self.rule.remedies]
        return self.test.word(tokens(clause)[0], f"a remedy of `{self.rule.name}`", names)

    def _bound(self, part: Syntax) -> Callable[[Finding, Trial], str | None]:
        amounts = every(lambda each: check(each, self.test.scope, _amount), subtrees(part))
        if len(amounts) > 1 and any(fold(amount, {}) is None for amount in amounts):
            raise self.test.scope.source.error(part, "`within` goes between two shares or durations")

        def judge(finding: Finding, trial: Trial) -> str | None:
            shown, window = f"bound {_share(finding.bound)}", 1
            if finding.bound is None or fold(amounts[0], {}) is None:
                return None if finding.bound == fold(amounts[0], {}) else shown
            if trial.subject and any(amount.type == DURATION for amount in amounts):
                (window,) = trial.subject.values(
                    ir.Get(scalar(trial.rule.subject.element), "window", DURATION)
                )
                shown += f", which is {format_duration(finding.bound * window)}"
            wanted, *within = (fold(a, {}) / (window or 1 if a.type == DURATION else 1) for a in amounts)
            tolerance = within[0] if within else min(_POINTS, _PART * wanted)
            return None if abs(finding.bound - wanted) <= tolerance + _ROUNDING else shown

        return judge

    def _confidence(self, part: Syntax) -> Callable[[Finding, Trial], str | None]:
        def word(value: ir.Value) -> str:
            check_choice(found := str(fold(constant(value), {})), CONFIDENCE.choices)
            return found

        wanted = check(subtrees(part)[0], self.test.scope, word)
        return lambda finding, _: None if finding.confidence == wanted else f"confidence {finding.confidence}"

    def _ranks(self, part: Syntax) -> Callable[[Finding, Trial], str | None]:
        for rank in (rank for rank in tokens(part) if not rank.isdecimal() or len(rank) > 18):
            raise self.test.scope.source.error(rank, "a rank is a whole number")
        wanted = sorted(map(int, tokens(part)))
        return lambda finding, _: None if finding.ranks == wanted else f"ranks {finding.ranks}"


def _of_finding(judge: Callable[[Finding, Trial], str | None]) -> Judge:
    return lambda t: judge(t.verdict, t) if isinstance(t.verdict, Finding) else described(t.verdict)


def _amount(value: ir.Value) -> ir.Scalar:
    amount = constant(value)
    if amount.type not in (SHARE, DURATION, NOTHING) and not (
        amount.type == NUMBER and 0 <= (fold(amount, {}) or 0) < 1
    ):
        raise Mistake("a bound is a share such as `40%`, a duration or None")
    return amount


def _share(bound: float | None) -> str:
    return "None" if bound is None else f"{bound * 100:.4g}%"


def _remedies(finding: Finding) -> str:
    return f"the remedies {', '.join(r.name for r in finding.remedies)}" if finding.remedies else "no remedy"


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif isinstance(value, str):
        yield value
