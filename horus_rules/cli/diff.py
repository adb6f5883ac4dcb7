"""`horus-rules diff`."""

from pathlib import Path
from typing import Annotated

import typer

from horus_rules import api
from horus_rules.cli.common import Format, OutputFormat, print_json, reporting_errors
from horus_rules.cli.progress import progress_bar
from horus_rules.render.terminal import console


def diff(
    a: Annotated[Path, typer.Argument(metavar="A", readable=False, help="The run before: a file or folder.")],
    b: Annotated[Path, typer.Argument(metavar="B", readable=False, help="The run after.")],
    output: OutputFormat = Format.TEXT,
    window: Annotated[
        str, typer.Option(metavar="auto|all|START:END", help="As for check. It applies to each run.")
    ] = "auto",
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show every row, those within noise too.")
    ] = False,
) -> None:
    """Say what moved between two runs: in a step, by bucket and kernel, and in flags, load and results."""
    with reporting_errors(), progress_bar() as progress:
        result = api.diff(a, b, window, progress)
    if output is Format.JSON:
        print_json(result.model_dump())
    else:
        from horus_rules.render.diff import diff_blocks
        from horus_rules.render.layout import print_blocks

        print_blocks(diff_blocks(result, verbose), console())
