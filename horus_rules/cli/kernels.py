"""`horus-rules kernels`: from a finding to a Triton kernel in the engine. See docs/kernels.md."""

import sys
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from horus_rules.cli import options
from horus_rules.cli.common import FAILED, Format, OutputFormat, print_json, reporting_errors
from horus_rules.cli.kernel_choice import KernelChoice
from horus_rules.cli.option_groups import with_group
from horus_rules.cli.progress import progress_bar
from horus_rules.errors import HorusError
from horus_rules.render.terminal import console, inert
from horus_rules.text_files import read_typed
from horus_rules.units import SECOND, counted, parse_duration

if TYPE_CHECKING:
    from horus_rules.lab.kernels.harness.search import Entry
    from horus_rules.render.layout import Block


Python = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH", readable=False, help="A Python with torch and triton, such as the engine's."
    ),
]
Candidate = Annotated[
    Path | None,
    typer.Option(metavar="FILE", readable=False, help="Take this file's `launch` in the template's place."),
]
Timeout = Annotated[str, typer.Option(metavar="DURATION", help="After which a kernel counts as hung.")]

app = typer.Typer(help="Check, tune and export Triton kernels for a finding.", no_args_is_help=True)


@app.command("list")
def list_templates(output: OutputFormat = Format.TEXT) -> None:
    """List the templates, with their shapes and the engines that can load them."""
    from horus_rules.lab.kernels.catalogue import templates
    from horus_rules.lab.kernels.seams import hooked_engines
    from horus_rules.render.kernels import template_blocks

    found = templates()
    document = [asdict(each) | {"engines": hooked_engines(each.name)} for each in found]
    _show(output, document, template_blocks(found))


@app.command()
def check(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[TEMPLATE]...", help="By default all.")
    ] = None,
    candidate: Candidate = None,
    compiling: Annotated[
        bool, typer.Option("--compile/--no-compile", help="Compile for sm_80, sm_90 and sm_100 too.")
    ] = True,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Repeat an earlier check's trials.")] = None,
    python: Python = None,
    timeout: Timeout = "5min",
    hardware: options.Hardware = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Check kernels against their references, with or without a GPU. Exits 1 if one fails."""
    from horus_rules.lab.kernels.catalogue import template_named, templates
    from horus_rules.lab.kernels.harness import checker
    from horus_rules.lab.kernels.rigging import open_rig, peaks_of
    from horus_rules.render.kernels import check_blocks

    with reporting_errors():
        chosen = [template_named(name) for name in dict.fromkeys(names)] if names else templates()
        if candidate:
            read_typed(candidate)
            if len(chosen) != 1:
                raise HorusError(f"name the one template that {candidate} stands in for.")
        with open_rig(python, _seconds(timeout), seed) as rig, progress_bar() as progress:
            peaks, verdicts = peaks_of(rig.machine, hardware or ()), []
            for done, template in enumerate(chosen):
                if progress:
                    progress(f"Checking {template.name}", done / len(chosen))
                verdicts.append(checker.check(rig, template.name, candidate, peaks, compiling))
            passed = {verdict.passed for verdict in verdicts} - {None} == {True}
            document = {"passed": passed, "seed": rig.seed, "machine": asdict(rig.machine)}
    _show(output, document | {"templates": [*map(asdict, verdicts)]}, check_blocks(verdicts, rig.seed))
    raise typer.Exit(0 if passed else FAILED)


@app.command()
@with_group
def tune(
    choice: KernelChoice,
    candidate: Candidate = None,
    budget: Annotated[str, typer.Option(metavar="DURATION", help="For this run's search.")] = "5min",
    file: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="For the results, and to resume. [TEMPLATE.json]"
        ),
    ] = None,
    python: Python = None,
    timeout: Timeout = "5min",
    output: OutputFormat = Format.TEXT,
) -> None:
    """Find a template's fastest configuration at a finding's shapes, or at given ones. Needs a GPU."""
    from horus_rules.lab.kernels import tuning
    from horus_rules.lab.kernels.rigging import open_rig, peaks_of
    from horus_rules.render.kernels import tuning_blocks

    with reporting_errors():
        seconds, patience = _seconds(budget), _seconds(timeout)
        wanted = choice.wanted()
        file = file or Path(f"{wanted.template.name}{f'-{candidate.stem}' if candidate else ''}.json")
        with open_rig(python, patience) as rig:
            peaks = peaks_of(rig.machine, choice.hardware or ())
            tuned = tuning.tune(wanted, rig, file, seconds, peaks, _tell, candidate)
    timed = tuned.machine.gpus >= tuning.gpus_needed(tuned)
    document = asdict(tuned) | {
        "timed": timed,
        "file": str(file) if timed else None,
        "most_gain": tuned.most_gain,
    }
    _show(output, document, tuning_blocks(tuned, file))


@app.command()
@with_group
def export(
    folder: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="A new or empty folder.")],
    choice: KernelChoice,
    tuned: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="What `tune` wrote. Else it is untimed."),
    ] = None,
    candidate: Candidate = None,
    python: Python = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Write a plugin package that puts a kernel into vLLM or SGLang."""
    from horus_rules.lab.kernels.export import export_tuned, export_untimed
    from horus_rules.lab.kernels.rigging import open_rig
    from horus_rules.lab.kernels.tiles import export_tiles
    from horus_rules.lab.kernels.tuning import read_tuning
    from horus_rules.render.kernels import package_blocks

    with reporting_errors():
        if tuned and choice.names_shapes:
            raise HorusError("--tuned has its own template and shapes. Give it alone, or leave it out.")
        if tuned:
            tuning = read_tuning(tuned)
            target = choice.engine_or(tuning.engine)
            if target and tuning.template == "moe_gemm" and not candidate:
                package = export_tiles(tuning, target, folder)
            else:
                package = export_tuned(tuning, target, folder, candidate)
        else:
            wanted = choice.wanted()
            wanted = replace(wanted, engine=choice.engine_or(wanted.engine))
            with open_rig(python) as rig:
                package = export_untimed(wanted, rig, folder, candidate)
    _show(output, asdict(package) | {"verify": package.verify}, package_blocks(package))


def _seconds(text: str) -> float:
    return min(parse_duration(text), 10**6 * SECOND) / SECOND


def _tell(entry: "Entry") -> None:
    from horus_rules.lab.kernels.harness.records import spelled

    print(inert(f"{spelled(entry.shape)}: {counted(len(entry.trials), 'trial')}"), file=sys.stderr)


def _show(output: Format, document: object, blocks: Iterable["Block"]) -> None:
    from horus_rules.render.layout import print_blocks

    if output is Format.JSON:
        print_json(document)
    else:
        print_blocks(blocks, console())
