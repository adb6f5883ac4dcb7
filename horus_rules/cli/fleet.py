"""`horus-rules check --fleet`."""

import sys
from pathlib import Path

import typer

from horus_rules import api
from horus_rules.cli.common import FAILED, print_json
from horus_rules.cli.formats import ReportFormat
from horus_rules.cli.progress import progress_bar
from horus_rules.diagnose.fleet_report import Fleet
from horus_rules.diagnose.report import LOST_NODES
from horus_rules.errors import HorusError
from horus_rules.fleet import check_fleet
from horus_rules.ingest.inputs import STANDARD_INPUT
from horus_rules.render.terminal import console, inert
from horus_rules.units import counted, format_share


def rank_fleet(
    inputs: list[Path], chosen: api.Options, output: ReportFormat, limit: float | None, verbose: bool
) -> None:
    if output in (ReportFormat.SARIF, ReportFormat.HTML):
        raise HorusError(f"--fleet has no {output} format. Use text, json or markdown.")
    if STANDARD_INPUT in inputs:
        raise HorusError("--fleet does not read standard input. Save it to a file, and name that.")
    with progress_bar() as chosen["progress"]:
        fleet = check_fleet(*inputs, **chosen)
    _show(fleet, output, verbose)
    _gate(fleet, limit)


def _show(fleet: Fleet, output: ReportFormat, verbose: bool) -> None:
    if output is ReportFormat.JSON:
        print_json(fleet.model_dump())
        return
    from horus_rules.render.fleet import fleet_blocks
    from horus_rules.render.layout import print_blocks
    from horus_rules.render.markdown import markdown_block

    blocks = fleet_blocks(fleet, verbose)
    if output is ReportFormat.MARKDOWN:
        sys.stdout.buffer.write(("\n\n".join(["# Fleet", *map(markdown_block, blocks)]) + "\n").encode())
    else:
        print_blocks(blocks, console())


def _gate(fleet: Fleet, limit: float | None) -> None:
    """Each deployment passes or fails as it would by itself."""
    from horus_rules.render.fleet import of_deployment

    names = ", ".join(each.name for each in fleet.unread)
    problems = [f"{counted(len(fleet.unread), 'deployment')} could not be read: {names}."] * bool(names)
    is_above = False
    if limit is not None:
        problems += [f"The fleet: {LOST_NODES}"] * bool(fleet.lost_nodes)
        for each in fleet.deployments:
            levers = (*each.findings, *each.refuted)
            if rules := ", ".join(lever.rule for lever in levers if lever.bound > limit):
                is_above = True
                print(f"Above {format_share(limit)} in {inert(each.name)}: {rules}", file=sys.stderr)
            elif each.doubt:
                problems.append(of_deployment(each.name, each.doubt))
    if is_above:
        for problem in problems:
            print(f"error: {inert(problem)}", file=sys.stderr)
        raise typer.Exit(FAILED)
    if problems:
        raise HorusError("\n".join(problems))
