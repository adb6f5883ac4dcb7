"""A run that is loaded, and the questions that can be put to it."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from horus_rules.diagnose.analysis import Analysis
from horus_rules.diagnose.answers import Why
from horus_rules.diagnose.browse import listing
from horus_rules.diagnose.browse.evidence import Leads, evidence, leads
from horus_rules.diagnose.browse.links import RUN, Link, links
from horus_rules.diagnose.browse.rows import Events, Row, Rows
from horus_rules.diagnose.browse.rule_text import RuleLine, rule_lines
from horus_rules.diagnose.browse.source import EngineSource
from horus_rules.diagnose.check import diagnose
from horus_rules.diagnose.query import Result, as_collection, run_query
from horus_rules.diagnose.report import Finding, Report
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
        """Statements that give the query's answer."""
        return self.analysis.evaluator.sql(as_collection(self.analysis.program.check_query(expression)))

    def timeline(self) -> Timeline:
        """The run, a decoder block and the baseline, as lanes on a time axis."""
        return Timeline(self.analysis.graph, self.analysis.baseline_graph)

    def why(self, rule: str) -> Why:
        return explain_answer(self.analysis.program.rule(rule), self.analysis)

    def rule_lines(self, rule: str) -> tuple[str | None, list[RuleLine]]:
        """The device, host or server that speaks for a rule, and the rule's source with its values there."""
        subject = next(iter(self.why(rule).subjects), None)
        return subject.subject if subject else None, rule_lines(self.analysis.program.rule(rule), subject)

    def evidence(self, rule: str) -> list[Events]:
        """Every event that its finding rests on. Those with the largest bound come first."""
        return self.analysis.in_time(evidence, self.analysis.program.rule(rule), self.analysis)

    def leads(self, finding: Finding) -> Leads:
        """The rows that a walk from it can start at."""
        return self.analysis.in_time(leads, finding, self.analysis)

    def select(self, expression: str) -> tuple[Rows | Result, list[str]]:
        """As `query`, with its warnings, but a collection of nodes comes as rows to page through."""
        return listing.select(self.analysis.program.check_query(expression), "query", self.analysis)

    # These only read the graph, so they are safe beside any other call.

    def links(self, row: Row = RUN) -> list[Link]:
        return links(self.analysis.graph, row)

    def values(self, place: Row | Rows, start: int = 0, stop: int | None = None) -> list[dict[str, Any]]:
        return listing.values(self.analysis.graph, place, start, stop)

    def engine_source(self, given: str | PathLike[str] | None = None) -> EngineSource:
        return EngineSource(self.analysis.graph, Path(given) if given else None)
