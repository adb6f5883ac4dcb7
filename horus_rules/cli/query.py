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
from horus_rules.cli.option_groups import Loading, with_group
from horus_rules.cli.progress import progress_bar
from horus_rules.errors import HorusError


@with_group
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
    *,
    loading: Loading,
) -> None:
    """Evaluate an expression of the rule language, or a metric by its name."""
    from horus_rules.cli.dialogue import Dialogue

    with reporting_errors(), ExitStack() as loaded:
        if expression is None and (file or output is AnswerFormat.PARQUET):
            raise HorusError("-o and Parquet hold one answer. Give its expression with -e.")
        if sql and output not in (None, AnswerFormat.TEXT):
            raise HorusError("--sql prints text. Drop --sql or --format.")
        destination = Destination(AnswerFormat.TEXT if sql else chosen_format(output, file), file, limit)
        chosen = loading.chosen(inputs)
        if file:
            check_is_no_input(file, [*inputs, *_other_files(loading)])
        with progress_bar() as chosen["progress"]:
            opening = api.open_run(
                *inputs,
                checking=None if expression is None else lambda program: program.check_query(expression),
                **chosen,
            )
            dialogue = Dialogue(loaded.enter_context(opening), destination, sql)
        if expression is not None:
            dialogue.evaluate(expression)
        elif sys.stdin.isatty():
            from horus_rules.cli.prompt import converse

            converse(dialogue)
        elif not dialogue.read(sys.stdin.buffer):
            raise typer.Exit(BAD_INPUT)


def _other_files(loading: Loading) -> list[Path]:
    """Those that are read beside the inputs."""
    settings = loading.settings()
    named = [*(loading.baseline or ()), *(loading.hardware or ()), *settings.hardware_files]
    named += api.rule_files(loading.rules or (), settings)
    return [*named, *filter(None, [settings.file, loading.engine_source])]
