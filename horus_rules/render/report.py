"""The text report: a screen or two by default, and everything with `--verbose`."""

from rich.console import Console

from horus_rules.diagnose.report import Report
from horus_rules.render.layout import print_blocks
from horus_rules.render.overview import overview
from horus_rules.render.sections import sections


def print_report(report: Report, console: Console, verbose: bool) -> None:
    print_blocks([*overview(report, console, verbose), *sections(report, verbose)], console)
