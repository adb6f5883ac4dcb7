"""`horus-rules rules test`."""

from pathlib import Path
from typing import Annotated

import typer

from horus_rules.cli import options
from horus_rules.cli.common import FAILED, Format, OutputFormat, print_json, reporting_errors
from horus_rules.render.terminal import console


def test(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...", readable=False, help="Rule files or folders. By default the built-in rules."
        ),
    ] = None,
    matching: Annotated[
        str, typer.Option("-k", metavar="NAME", help="Only tests with this in their name or their rule's.")
    ] = "",
    output: OutputFormat = Format.TEXT,
    config: options.Config = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="List each test, and a failure's working on every rank.")
    ] = False,
) -> None:
    """Run the tests inside rule files. Exits 1 if one fails."""
    from horus_rules.authoring.testing import run_tests
    from horus_rules.render.rule_tests import print_results

    with reporting_errors():
        results = run_tests(paths or (), matching, options.settings_from(config))
    if output is Format.JSON:
        print_json(results.model_dump())
    else:
        print_results(results, console(), verbose)
    if results.failed:
        raise typer.Exit(FAILED)
