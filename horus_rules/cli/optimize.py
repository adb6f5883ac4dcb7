"""`horus-rules optimize`."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from horus_rules.cli.common import FAILED, Format, OutputFormat, print_json, reporting_errors, say
from horus_rules.cli.verify import NodeNames, RayAddress, listening
from horus_rules.lab.verify import PILOT_NAME
from horus_rules.render.terminal import console


def optimize(
    pilot: Annotated[Path, typer.Argument(metavar="[PILOT]", readable=False, help="The pilot file.")] = Path(
        PILOT_NAME
    ),
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the terms, and the candidates in the pilot's evidence.")
    ] = False,
    bundle: Annotated[bool, typer.Option(help="Write the bundle of the evidence at the end.")] = True,
    fail_unless_kept: Annotated[
        bool, typer.Option("--fail-unless-kept", help="Exit 1 unless the result has a VERDICT.")
    ] = False,
    ray: RayAddress = None,
    node: NodeNames = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Capture, diagnose, fix and verify until nothing more pays, unattended. Run it again to resume."""
    if dry_run:
        _preview(pilot, output, on_nodes=ray is not None)
        return
    from horus_rules import agents, experiments
    from horus_rules.deliver import write_bundle
    from horus_rules.render.campaign import campaign_blocks
    from horus_rules.render.layout import Paragraph, print_blocks

    can_ask = sys.stdin.isatty() and sys.stderr.isatty()
    with reporting_errors():
        read = experiments.read_pilot(pilot)
        asks = can_ask and bool(read.agent and not read.agent.run_code)
        with listening(with_bar=not asks) as listener:  # a bar would draw over the question
            try:
                campaign = agents.optimize(
                    pilot, listener, _approved if asks else None, ray=ray, nodes=node or ()
                )
            except KeyboardInterrupt as interruption:
                raise experiments.Interrupted(getattr(interruption, "signal_number", signal.SIGINT)) from None
        notebook = experiments.Notebook(read.notebook)
        entries = {number: notebook.entry(number) for number in campaign.experiments}
        if output is Format.TEXT:
            print_blocks(campaign_blocks(campaign, entries), console())
        folder = write_bundle(pilot, reuse=True) if bundle else None
    if output is Format.JSON:
        print_json(
            {
                "schema": 1,
                "campaign": campaign.model_dump(mode="json"),
                "experiments": [entry.model_dump(mode="json") for entry in entries.values()],
                "bundle": folder and str(folder),
            }
        )
    elif folder:
        print_blocks([Paragraph(""), Paragraph(str(folder), "The evidence is in")], console())
    if fail_unless_kept and not (campaign.final and entries[campaign.final].verdict.result == "kept"):
        raise typer.Exit(FAILED)


def _preview(pilot: Path, output: Format, on_nodes: bool) -> None:
    from horus_rules.agents.preview import preview
    from horus_rules.render.campaign import preview_blocks
    from horus_rules.render.layout import print_blocks

    with reporting_errors():
        planned = preview(pilot, on_nodes)
    if output is Format.JSON:
        print_json({"schema": 1, "plan": planned.model_dump(mode="json")})
    else:
        print_blocks(preview_blocks(planned), console())


def _approved(title: str, code: str) -> bool:
    say(f"A language model wrote this, for {title}. It would run as you, with your files and network.")
    for line in code.split("\n"):
        say(f"  | {line}")
    try:
        return typer.confirm("Run it?", default=False, err=True)
    except typer.Abort:
        raise KeyboardInterrupt from None
