"""`horus-rules query`."""

import sys
from typing import Annotated

import typer

from horus_rules import api
from horus_rules.cli import options
from horus_rules.cli.common import Format, OutputFormat, print_json, reporting_errors
from horus_rules.cli.progress import progress_bar
from horus_rules.render.terminal import console, inert


def query(
    inputs: options.Inputs,
    expression: Annotated[
        str,
        typer.Option("--expression", "-e", metavar="EXPR", help="Such as 'covered(kernels) / run.window'."),
    ],
    output: OutputFormat = Format.TEXT,
    window: options.WindowOption = "auto",
    rules: options.Rules = None,
    engine_source: options.EngineSource = None,
    run: options.RunOption = None,
) -> None:
    """Evaluate one expression of the rule language, or a metric by its name."""
    with reporting_errors(), progress_bar() as progress:
        answer = api.query(
            *inputs,
            expression=expression,
            window=window,
            rules=rules or (),
            engine_source=engine_source,
            run=run,
            progress=progress,
        )
    for warning in answer.warnings:
        print(f"warning: {inert(warning)}", file=sys.stderr)
    if output is Format.JSON:
        print_json(answer.model_dump(), indent=None)
    else:
        from horus_rules.render.answer import print_answer

        print_answer(answer, console())
