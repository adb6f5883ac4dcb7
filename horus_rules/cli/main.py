"""`horus-rules`. Results go to standard output; progress and errors go to standard error."""

import gc
import json
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

from horus_rules import api
from horus_rules.cli import source
from horus_rules.cli.capture import capture
from horus_rules.cli.common import ABOVE_LIMIT, OUR_BUG, Format, OutputFormat, reporting_errors
from horus_rules.cli.progress import progress_bar
from horus_rules.errors import HorusError
from horus_rules.render.terminal import console, inert
from horus_rules.units import format_share, parse_share

Inputs = Annotated[
    list[Path],
    typer.Argument(
        metavar="INPUT...",
        readable=False,
        help="One run's traces, logs, metrics and results: files or folders, plain or gzipped.",
    ),
]
WindowOption = Annotated[
    str,
    typer.Option(
        metavar="auto|all|START:END",
        help="The serving part, everything, or a range such as 1.5s:2s from the first GPU activity.",
    ),
]
Rules = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="PATH", readable=False, help="A .horus file or a folder of them, to add. May be repeated."
    ),
]
EngineSource = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH", help="The engine's package, wheel or checkout: adds defaults and source lines."
    ),
]
RunOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="Which of a log's server starts. By default the last that served."),
]

app = typer.Typer(
    help="Finds where vLLM and SGLang lose throughput, from traces, logs and their source.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"horus-rules {version('horus-rules')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def check(
    inputs: Inputs,
    output: OutputFormat = Format.TEXT,
    window: WindowOption = "auto",
    rules: Rules = None,
    engine_source: EngineSource = None,
    run: RunOption = None,
    fail_above: Annotated[
        str | None, typer.Option(metavar="5%", help="Exit 1 if a finding's bound is above this share.")
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show every finding, rank, warning and metric in full.")
    ] = False,
) -> None:
    """Say where the GPU's time went, what is worth changing, and what is not."""
    with reporting_errors():
        limit = None if fail_above is None else parse_share(fail_above)
        with progress_bar() as progress:
            report = api.check(
                *inputs,
                window=window,
                rules=rules or (),
                engine_source=engine_source,
                run=run,
                progress=progress,
            )
        if output is Format.JSON:
            _print_json(report.model_dump(), indent=2)
        else:
            from horus_rules.render.report import print_report

            print_report(report, console(), verbose)
        if limit is None:
            return
        if report.is_empty:
            named = ", ".join(map(str, inputs))
            raise HorusError(
                f"{named}: the input is empty of anything to judge, so --fail-above cannot pass it."
            )
    if above := [finding.rule for finding in report.findings if (finding.bound or 0) > limit]:
        print(f"Above {format_share(limit)}: {', '.join(above)}", file=sys.stderr)
        raise typer.Exit(ABOVE_LIMIT)


@app.command()
def query(
    inputs: Inputs,
    expression: Annotated[
        str,
        typer.Option("--expression", "-e", metavar="EXPR", help="Such as 'covered(kernels) / run.window'."),
    ],
    output: OutputFormat = Format.TEXT,
    window: WindowOption = "auto",
    rules: Rules = None,
    engine_source: EngineSource = None,
    run: RunOption = None,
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
        _print_json(answer.model_dump())
    else:
        from horus_rules.render.answer import print_answer

        print_answer(answer, console())


app.command(context_settings={"allow_interspersed_args": False})(capture)
app.add_typer(source.app, name="source")


def _print_json(document: object, indent: int | None = None) -> None:
    print(json.dumps(document, indent=indent))


def main() -> None:
    gc.set_threshold(100_000)  # the default spends a tenth of a short run looking through fresh imports
    try:
        app(prog_name="horus-rules")
    except Exception:
        # Python would exit 1, which a CI job reads as a finding above its limit.
        traceback.print_exc()
        print("error: this is a bug in horus-rules. Please report it with the lines above.", file=sys.stderr)
        sys.exit(OUR_BUG)
