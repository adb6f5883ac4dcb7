"""Prints the results of `rules test`."""

from rich.console import Console
from rich.text import Text

from horus_rules.authoring.testing.results import Result, Results
from horus_rules.render.terminal import inert
from horus_rules.render.why import print_why
from horus_rules.units import counted


def print_results(results: Results, console: Console, verbose: bool) -> None:
    for test in results.tests:
        if not test.passed:
            _print_failure(test, console, verbose)
        elif verbose:
            console.print(Text.assemble(("ok      ", "green"), _title(test)), soft_wrap=True)
    files = counted(results.files, "file")
    if not results.tests:
        console.print(f'No tests in {files}. Add one with: test "name" for RULE {{ given ... expect ... }}')
    else:
        failed = f", {results.failed:,} failed" if results.failed else ""
        summary = f"{counted(results.passed, 'test')} passed{failed} in {files}."
        console.print(Text(summary, "bold red" if failed else "green"))


def _title(test: Result) -> str:
    return inert(f"{test.rule}: {test.name}")


def _print_failure(test: Result, console: Console, verbose: bool) -> None:
    console.print(Text.assemble(("FAILED  ", "bold red"), (_title(test), "bold")), soft_wrap=True)
    for miss in test.misses:
        console.print(Text(inert(miss.place), "dim"), soft_wrap=True)
        console.print(f"  expected  {inert(miss.expected)}", soft_wrap=True)
        console.print(f"  found     {inert(miss.found)}", soft_wrap=True)
    console.print()
    if test.why:
        print_why(test.why, console, verbose)
        console.print()
