"""`horus-rules compare`."""

from typing import Annotated

import typer

from horus_rules import api
from horus_rules.cli.common import Format, OutputFormat, print_json, reporting_errors
from horus_rules.errors import HorusError
from horus_rules.render.terminal import console
from horus_rules.units import parse_share

Gpus = Annotated[int | None, typer.Option(metavar="N", help="Given for both sides, the ratio is per GPU.")]


def compare(
    context: typer.Context,
    control: Annotated[
        str,
        typer.Argument(metavar="CONTROL", help="The results before: a file, a folder or a quoted pattern."),
    ],
    candidate: Annotated[str, typer.Argument(metavar="CANDIDATE", help="The results after.")],
    output: OutputFormat = Format.TEXT,
    control_gpus: Gpus = None,
    candidate_gpus: Gpus = None,
    margin: Annotated[str, typer.Option(metavar="SHARE", help="A change too small to matter.")] = "2%",
) -> None:
    """Say whether benchmark results show a gain in output tokens a second, pairing them by workload."""
    with reporting_errors():
        if context.args:
            raise HorusError(
                f"compare takes two names, and got {len(context.args) + 2}. Put each pattern in quotes, so "
                "that the shell leaves it alone: compare 'before-*.json' 'after-*.json'"
            )
        result = api.compare(control, candidate, control_gpus, candidate_gpus, parse_share(margin))
    if output is Format.JSON:
        print_json(result.model_dump())
    else:
        from horus_rules.render.compare import compare_blocks
        from horus_rules.render.layout import print_blocks

        print_blocks(compare_blocks(result), console())
