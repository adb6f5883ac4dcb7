"""`horus-rules mcp`."""

from pathlib import Path
from typing import Annotated

import typer

from horus_rules.cli import options
from horus_rules.cli.common import reporting_errors
from horus_rules.errors import HorusError


def mcp(
    pilot: Annotated[
        Path | None,
        typer.Option(
            "--allow-experiments",
            metavar="PILOT",
            readable=False,
            help="Let the client start and cancel experiments on this pilot file's server.",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-setting",
            metavar="NAME",
            help="A flag or variable that it may change, beside those that rules tune. May be repeated.",
        ),
    ] = None,
    rules: options.Rules = None,
    config: options.Config = None,
    engine_source: options.EngineSource = None,
) -> None:
    """Serve an agent over the Model Context Protocol, on standard input and output."""
    from horus_rules.mcp.desk import Desk
    from horus_rules.mcp.permit import Permit
    from horus_rules.mcp.server import Server

    with reporting_errors():
        if settings and not pilot:
            raise HorusError("--allow-setting is for experiments. Add --allow-experiments PILOT.")
        permit = Permit(pilot, settings or ()) if pilot else None
        desk = Desk(options.settings_from(config), tuple(rules or ()), engine_source, permit)
    Server(desk).run()
