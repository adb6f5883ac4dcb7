"""`horus-rules source`: what an engine's own code says about its flags and kernels."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from horus_rules import api
from horus_rules.cli.common import Format, OutputFormat, reporting_errors
from horus_rules.errors import HorusError
from horus_rules.render.terminal import inert

_MOST_SITES = 8
_SOURCE = "vLLM's or SGLang's package folder, the site-packages above it, a checkout or a wheel."

app = typer.Typer(help="Read an engine's source, without importing it.", no_args_is_help=True)


@app.command()
def flags(
    path: Annotated[Path, typer.Argument(metavar="PATH", readable=False, help=_SOURCE)],
    output: OutputFormat = Format.TEXT,
) -> None:
    """List each flag and environment variable, with its default, its declaration and its rewrites."""
    from horus_rules.engines.source import build_index
    from horus_rules.render.source import flag_lines, flags_as_json

    with reporting_errors():
        index = build_index(path)
    for warning in index.warnings:
        print(f"warning: {inert(warning)}", file=sys.stderr)
    if output is Format.JSON:
        print(json.dumps(flags_as_json(index), indent=2))
    else:
        _print(flag_lines(index))


@app.command(context_settings={"ignore_unknown_options": True})  # the name may begin with dashes
def why(
    name: Annotated[str, typer.Argument(metavar="FLAG-OR-KERNEL")],
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[INPUT]...", readable=False, help="A capture or a log, for the run's values."
        ),
    ] = None,
    engine_source: Annotated[Path | None, typer.Option(metavar="PATH", readable=False, help=_SOURCE)] = None,
    everything: Annotated[bool, typer.Option("--all", help="Show every site.")] = False,
) -> None:
    """Show what can rewrite a flag or launch a kernel, and what follows from it, with file and line."""
    from horus_rules.engines.source.why import explain
    from horus_rules.render.source import why_lines

    with reporting_errors():
        if not inputs and not engine_source:
            raise HorusError("there is no source to read. Give a capture folder, or --engine-source PATH.")
        explanation = explain(api.source_index(*inputs or (), engine_source=engine_source), name)
        values = api.flag_values(*inputs) if inputs else {}
    _print(why_lines(explanation, values, None if everything else _MOST_SITES))


def _print(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(map(inert, lines)).encode(encoding, "backslashreplace").decode(encoding))
