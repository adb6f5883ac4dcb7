"""Runs tests."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from horus_rules.authoring.testing.expectations import Trial, described
from horus_rules.authoring.testing.graphs import described_graph
from horus_rules.authoring.testing.plan import Given, Plan, read_overrides, read_plan, with_own_parameters
from horus_rules.authoring.testing.results import Miss, Result, Results
from horus_rules.diagnose.analysis import Analysis
from horus_rules.diagnose.check import attempt
from horus_rules.diagnose.pipeline import loading
from horus_rules.diagnose.report import Failure
from horus_rules.diagnose.why import explain_answer
from horus_rules.errors import HorusError
from horus_rules.graph.focus import with_window
from horus_rules.graph.model import Graph
from horus_rules.graph.window import Window
from horus_rules.ingest.inputs import Inputs, list_inputs, list_rule_files
from horus_rules.lang.declarations import Rule, Test
from horus_rules.lang.evaluate import EvaluationError
from horus_rules.lang.program import Program, compile_program
from horus_rules.lang.source import RuleError, Source, every
from horus_rules.packs import find_packs
from horus_rules.progress import untold
from horus_rules.resources import RULES
from horus_rules.settings import Settings


def run_tests(paths: Sequence[Path] = (), matching: str = "", settings: Settings | None = None) -> Results:
    """The tests in these files and folders, or with none the built-in rules'. Thresholds stay as written."""
    chosen = settings or Settings()
    files = list_rule_files(paths or [RULES])
    program, tests = find_tests(files, chosen)
    wanted = [test for test in tests if matching.lower() in f"{test.rule} {test.name}".lower()]
    if matching and not wanted:
        raise HorusError(f"No test has `{matching}` in its name or its rule's. Change or drop -k.")
    every(lambda test: (read_overrides(test, program), read_plan(test, program)), wanted)
    return Results(files=len(files), tests=list(every(lambda test: run_test(test, program, chosen), wanted)))


def find_tests(files: Sequence[Path], settings: Settings) -> tuple[Program, list[Test]]:
    packs, own = find_packs(settings), {file.resolve() for file in files}
    sources = map(Source.read, list_rule_files([*packs.values(), *files]))
    program = compile_program([*sources], packs).sound()
    return program, [test for test in program.tests if Path(test.scope.source.name).resolve() in own]


def run_test(test: Test, program: Program, settings: Settings | None = None) -> Result:
    chosen, place = settings or Settings(), test.scope.source.place(test.syntax)
    test, program = _overridden(test, program, chosen)
    plan, rule = read_plan(test, program), program.rules[test.rule]
    baseline = _graph(plan.baseline, plan.window.for_baseline(), False, chosen) if plan.baseline else None
    analysis = Analysis(_graph(plan.given, plan.window, bool(baseline), chosen), program, chosen, baseline)
    misses, why = list(_misses(plan, rule, analysis)), None
    if misses:
        with suppress(HorusError):  # the misses say that it has no answer
            why = explain_answer(rule, analysis)
    return Result(name=test.name, rule=test.rule, place=str(place), passed=not misses, misses=misses, why=why)


def _overridden(test: Test, program: Program, settings: Settings) -> tuple[Test, Program]:
    if not (overrides := read_overrides(test, program)):
        return test, program
    if all("." in name for name in overrides):
        return test, with_own_parameters(program.rules[test.rule], program, overrides)
    sources = [module.scope.source for module in program.modules if module.runs]
    changed = compile_program(sources, find_packs(settings), overrides).sound()
    return changed.tests[[each is test for each in program.tests].index(True)], changed


def _graph(given: Given, window: Window, has_baseline: bool, settings: Settings) -> Graph:
    try:
        if not given.files:
            return described_graph(given.items, window, has_baseline)
        inputs = Inputs(list_inputs(given.files), hardware=settings.hardware_files)
        with loading(inputs, untold) as whole:
            return with_window(whole, window, has_baseline)
    except RuleError:
        raise
    except HorusError as error:
        raise given.place.error(str(error)) from None


def _misses(plan: Plan, rule: Rule, analysis: Analysis) -> Iterator[Miss]:
    verdict = attempt(rule, analysis)
    trial = None if isinstance(verdict, Failure) else Trial(rule, analysis, verdict)
    for expectation in plan.expectations:
        try:
            found = analysis.in_time(expectation.judge, trial) if trial else described(verdict)
        except EvaluationError as error:
            found = f"no value: {error}"
        if found is not None:
            expected = expectation.place.one_line.removeprefix("expect").strip()
            yield Miss(place=str(expectation.place), expected=expected, found=found)
