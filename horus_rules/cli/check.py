"""`horus-rules check`."""

import sys
from contextlib import ExitStack
from typing import Annotated

import typer

from horus_rules import api
from horus_rules.cli import options
from horus_rules.cli.common import FAILED, print_json, reporting_errors
from horus_rules.cli.fleet import rank_fleet
from horus_rules.cli.formats import DOCUMENTS, ReportFormat, ReportFormatOption, print_document
from horus_rules.cli.option_groups import Checking, with_group
from horus_rules.cli.piped import saving_pipes
from horus_rules.cli.progress import progress_bar
from horus_rules.diagnose.answers import Why
from horus_rules.diagnose.report import Report
from horus_rules.errors import HorusError
from horus_rules.render.terminal import console
from horus_rules.units import format_share, parse_share


@with_group
def check(
    inputs: options.Inputs,
    output: ReportFormatOption = ReportFormat.TEXT,
    *,
    checking: Checking,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Read the inputs where they lie, on this Ray cluster's nodes."),
    ] = None,
    fleet: Annotated[
        bool,
        typer.Option(
            "--fleet", help="Take each input as a deployment, and rank them by GPU time recoverable."
        ),
    ] = False,
    why: Annotated[
        str | None,
        typer.Option(metavar="RULE", help="Show that rule's values and conditions, not the report."),
    ] = None,
    fail_above: Annotated[
        str | None, typer.Option(metavar="5%", help="Exit 1 if a finding's bound is above this share.")
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show every finding, rank, warning and metric in full.")
    ] = False,
) -> None:
    """Say where the GPU's time went, what is worth changing, and what is not."""
    with reporting_errors(), ExitStack() as stack:
        limit = None if fail_above is None else parse_share(fail_above)
        if why and fail_above:
            raise HorusError("--why looks at one rule, so it cannot gate a run. Drop --why or --fail-above.")
        if why and output in DOCUMENTS:
            raise HorusError(f"--why has no {output} format. Use text or json.")
        if why and fleet:
            raise HorusError("--why looks at one run. Drop --fleet, and name one deployment.")
        chosen = checking.chosen(inputs) | api.Options(ray=ray)
        if fleet:
            rank_fleet(inputs, chosen, output, limit, verbose)
            return
        result: Report | Why
        pictures = None
        saved = stack.enter_context(saving_pipes(inputs))
        with progress_bar() as chosen["progress"]:
            if output is ReportFormat.HTML:
                result, pictures = api.check_with_pictures(*saved.paths, **chosen)
            elif why:
                result = api.why(*saved.paths, rule=why, **chosen)
            else:
                result = api.check(*saved.paths, **chosen)
        result = saved.renamed(result) if isinstance(result, Report) else result
        if output is ReportFormat.JSON:
            print_json(result.model_dump())
        elif output in DOCUMENTS and isinstance(result, Report):
            print_document(result, output, pictures, verbose)
        elif isinstance(result, Report):
            from horus_rules.render.report import print_report

            print_report(result, console(), verbose)
        else:
            from horus_rules.render.why import print_why

            print_why(result, console(), verbose)
        if limit is not None and isinstance(result, Report):
            _gate(result, limit, ", ".join(map(str, inputs)))


def _gate(report: Report, limit: float, named: str) -> None:
    if above := report.above(limit):
        print(f"Above {format_share(limit)}: {', '.join(each.rule for each in above)}", file=sys.stderr)
        raise typer.Exit(FAILED)
    if doubt := report.doubt(named):
        raise HorusError(doubt)
