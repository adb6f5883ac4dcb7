"""`horus-rules estimate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from horus_rules.cli import options
from horus_rules.cli.common import Format, OutputFormat, print_json, reporting_errors
from horus_rules.render.terminal import console


def _count(meaning: str) -> Any:
    return typer.Option(metavar="N", min=1, max=10**8, help=meaning)


def estimate(
    model: Annotated[
        Path, typer.Option(metavar="PATH", readable=False, help="The model's config.json, or its folder.")
    ],
    gpu: Annotated[str, typer.Option(metavar="NAME", help="The kind of GPU, such as H100 or MI300X.")],
    concurrency: Annotated[int, _count("Requests in flight, over all GPUs.")] = 1,
    input_tokens: Annotated[int, _count("The length of a prompt.")] = 1024,
    output_tokens: Annotated[int, _count("The length of a reply.")] = 256,
    tp: Annotated[int, _count("GPUs that split each layer.")] = 1,
    pp: Annotated[int, _count("Pipeline stages.")] = 1,
    dp: Annotated[int, _count("Whole copies of the model.")] = 1,
    attention_dp: Annotated[int, _count("Groups among the --tp GPUs, each with its own requests.")] = 1,
    weights: Annotated[
        str | None,
        typer.Option(metavar="PRECISION", help="bf16, fp8, int8, fp4 or int4, if not the config's."),
    ] = None,
    kv_cache: Annotated[
        str | None, typer.Option(metavar="PRECISION", help="The same for the KV cache.")
    ] = None,
    hardware: options.Hardware = None,
    config: options.Config = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Estimate what a model should cost on a GPU, with no trace. Nothing is measured."""
    from horus_rules.diagnose.costs.estimate import estimate as estimate_costs

    with reporting_errors():
        settings = options.settings_from(config)
        ledger = estimate_costs(
            model,
            gpu,
            concurrency=concurrency,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            tp=tp,
            pp=pp,
            dp=dp,
            attention_dp=attention_dp,
            weights=weights,
            kv_cache=kv_cache,
            hardware=[*settings.hardware_files, *(hardware or ())],
        )
    if output is Format.JSON:
        print_json(ledger.model_dump())
        return
    from horus_rules.render.costs import cost_blocks
    from horus_rules.render.layout import print_blocks

    print_blocks(cost_blocks(ledger, verbose=True), console())
