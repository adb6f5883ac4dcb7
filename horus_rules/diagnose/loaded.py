"""A run that is loaded, and the questions that can be put to it."""

from collections.abc import Callable
from dataclasses import dataclass

from horus_rules.diagnose.analysis import Analysis
from horus_rules.diagnose.check import diagnose
from horus_rules.diagnose.query import Result, as_collection, run_query
from horus_rules.diagnose.report import Report, Why
from horus_rules.diagnose.timeline import Timeline
from horus_rules.diagnose.why import explain_answer


@dataclass(frozen=True)
class LoadedRun:
    analysis: Analysis

    def check(self, advance: Callable[[float], None] = lambda done: None) -> Report:
        return diagnose(self.analysis, advance)

    def query(self, expression: str) -> Result:
        return run_query(self.analysis.program.check_query(expression), self.analysis)

    def sql(self, expression: str) -> str:
        """The statements that `query` runs."""
        return self.analysis.evaluator.sql(as_collection(self.analysis.program.check_query(expression)))

    def timeline(self) -> Timeline:
        """The run, a decoder block and the baseline, as lanes on a time axis."""
        return Timeline(self.analysis.graph, self.analysis.baseline_graph)

    def why(self, rule: str) -> Why:
        return explain_answer(self.analysis.program.rule(rule), self.analysis)
