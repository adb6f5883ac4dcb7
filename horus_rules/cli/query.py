"""`horus-rules query`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from horus_rules import api
from horus_rules.cli import options
from horus_rules.cli.answers import AnswerFormat, Destination, check_is_no_input, chosen_format
from horus_rules.cli.common import BAD_INPUT, reporting_errors
from horus_rules.cli.progress import progress_bar
from horus_rules.errors import HorusError


def query(
    inputs: options.Inputs,
    expression: Annotated[
        str | None,
        typer.Option(
            "--expression",
            "-e",
            metavar="EXPR",
            help="Such as 'covered(kernels) / run.window'. Without it, a prompt.",
        ),
    ] = None,
    output: Annotated[
        AnswerFormat | None, typer.Option("--format", help="By default text, or what -o's suffix names.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", readable=False, help="Write the answer to this file."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, max=2**62, help="At most N rows; 0 for all. Printed text and tables have 40."
        ),
    ] = None,
    sql: Annotated[bool, typer.Option("--sql", help="Print the SQL that it compiles to instead.")] = False,
    window: options.WindowOption = "auto",
    rules: options.Rules = None,
    assignments: options.Assignments = None,
    config: options.Config = None,
    baseline: options.Baseline = None,
    engine_source: options.EngineSource = None,
    run: options.RunOption = None,
    gpu: options.Gpu = None,
    hardware: options.Hardware = None,
) -> None:
    """Evaluate an expression of the rule language, or a metric by its name."""
    from horus_rules.cli.dialogue import Dialogue

    with reporting_errors(), ExitStack() as loaded:
        if expression is None and (file or output is AnswerFormat.PARQUET):
            raise HorusError("-o and Parquet hold one answer. Give its expression with -e.")
        if sql and output not in (None, AnswerFormat.TEXT):
            raise HorusError("--sql prints text. Drop --sql or --format.")
        destination = Destination(AnswerFormat.TEXT if sql else chosen_format(output, file), file, limit)
        settings = options.settings_from(config).overridden((), (), assignments or ())
        if file:
            named = [*inputs, *(baseline or ()), *(hardware or ()), *map(settings.located, settings.hardware)]
            named += [*api.rule_files(rules or (), settings), *filter(None, [settings.file, engine_source])]
            check_is_no_input(file, named)
        with progress_bar() as progress:
            opening = api.open_run(
                *inputs,
                checking=None if expression is None else lambda program: program.check_query(expression),
                window=window,
                rules=rules or (),
                baseline=baseline or (),
                settings=settings,
                engine_source=engine_source,
                run=run,
                gpu=gpu,
                hardware=hardware or (),
                progress=progress,
            )
            dialogue = Dialogue(loaded.enter_context(opening), destination, sql)
        if expression is not None:
            dialogue.evaluate(expression)
        elif sys.stdin.isatty():
            from horus_rules.cli.prompt import converse

            converse(dialogue)
        elif not dialogue.read(sys.stdin.buffer):
            raise typer.Exit(BAD_INPUT)
