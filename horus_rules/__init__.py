"""Finds where vLLM and SGLang lose throughput. See docs/report.md."""

from horus_rules.api import check, compare, diff, open_run, query, why
from horus_rules.diagnose.answers import Answer
from horus_rules.diagnose.fleet_report import Fleet
from horus_rules.diagnose.report import Finding, Report
from horus_rules.errors import HorusError
from horus_rules.fleet import check_fleet
from horus_rules.settings import Settings

__all__ = [
    "Answer",
    "Finding",
    "Fleet",
    "HorusError",
    "Report",
    "Settings",
    "check",
    "check_fleet",
    "compare",
    "diff",
    "open_run",
    "query",
    "why",
]
