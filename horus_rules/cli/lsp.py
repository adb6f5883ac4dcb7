"""`horus-rules lsp`."""

from typing import Annotated

import typer


def lsp(
    stdio: Annotated[bool, typer.Option("--stdio", help="Accepted, since some editors pass it.")] = False,
) -> None:
    """Serve an editor: mistakes as you type, completion, hover, definitions and formatting."""
    from horus_rules.lsp.server import server

    server.start_io()
