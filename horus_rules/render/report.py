"""The text report: a screen or two by default, and everything with `--verbose`."""

from rich.console import Console
from rich.text import Text

from horus_rules.diagnose.report import Report
from horus_rules.render.layout import print_blocks
from horus_rules.render.overview import cautions, overview, title_parts
from horus_rules.render.sections import sections


def print_report(report: Report, console: Console, verbose: bool) -> None:
    title = Text("  |  ".join(title_parts(report)), "bold")
    for caution in cautions(report):
        title.append(f"  |  {caution}", "bold yellow")
    print_blocks([title, *overview(report, verbose), *sections(report, verbose)], console)
