"""`horus-rules kernels`: from a finding to a Triton kernel in the engine. See docs/kernels.md."""

import sys
from collections.abc import Iterable
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from horus_rules import api
from horus_rules.cli import options
from horus_rules.cli.common import Format, OutputFormat, print_json, reporting_errors
from horus_rules.cli.progress import progress_bar
from horus_rules.errors import HorusError
from horus_rules.render.terminal import console, inert
from horus_rules.text_files import read_typed
from horus_rules.units import SECOND, counted, parse_duration

if TYPE_CHECKING:
    from horus_rules.lab.kernels.harness.search import Entry
    from horus_rules.lab.kernels.wanted import Wanted
    from horus_rules.render.layout import Block

FAILED = 1


class Engine(StrEnum):
    VLLM = "vllm"
    SGLANG = "sglang"
    NONE = "none"


Inputs = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[INPUT]...", readable=False, help="A run's files, as `check` takes them."),
]
Rule = Annotated[str | None, typer.Option(metavar="NAME", help="The finding, if several propose a kernel.")]
TemplateName = Annotated[str | None, typer.Option(metavar="NAME", help="A template, in place of inputs.")]
Shapes = Annotated[
    list[str] | None,
    typer.Option(metavar='"m=1,2 n=4096 ..."', help="That template's shapes. May be repeated."),
]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE,...", help="Set a field of every shape. May be repeated."),
]
EngineName = Annotated[Engine | None, typer.Option(help="By default the one that was traced or tuned for.")]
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
def tune(
    inputs: Inputs = None,
    rule: Rule = None,
    template: TemplateName = None,
    shape: Shapes = None,
    changes: Changes = None,
    engine: EngineName = None,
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
    window: options.WindowOption = "auto",
    rules: options.Rules = None,
    hardware: options.Hardware = None,
    config: options.Config = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Find a template's fastest configuration at a finding's shapes, or at given ones. Needs a GPU."""
    from horus_rules.lab.kernels import tuning
    from horus_rules.lab.kernels.rigging import open_rig, peaks_of
    from horus_rules.render.kernels import tuning_blocks

    with reporting_errors():
        seconds, patience = _seconds(budget), _seconds(timeout)
        reading = api.Options(window=window, rules=rules or (), hardware=hardware or ())
        wanted = _wanted(inputs, rule, template, shape, changes, engine, reading, config)
        file = file or Path(f"{wanted.template.name}{f'-{candidate.stem}' if candidate else ''}.json")
        with open_rig(python, patience) as rig:
            peaks = peaks_of(rig.machine, hardware or ())
            tuned = tuning.tune(wanted, rig, file, seconds, peaks, _tell, candidate)
    timed = tuned.machine.gpus >= tuning.gpus_needed(tuned)
    document = asdict(tuned) | {
        "timed": timed,
        "file": str(file) if timed else None,
        "most_gain": tuned.most_gain,
    }
    _show(output, document, tuning_blocks(tuned, file))


@app.command()
def export(
    folder: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="A new or empty folder.")],
    inputs: Inputs = None,
    tuned: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="What `tune` wrote. Else it is untimed."),
    ] = None,
    rule: Rule = None,
    template: TemplateName = None,
    shape: Shapes = None,
    changes: Changes = None,
    engine: EngineName = None,
    candidate: Candidate = None,
    python: Python = None,
    window: options.WindowOption = "auto",
    rules: options.Rules = None,
    config: options.Config = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Write a plugin package that puts a kernel into vLLM or SGLang."""
    from horus_rules.lab.kernels.export import export_tuned, export_untimed
    from horus_rules.lab.kernels.rigging import open_rig
    from horus_rules.lab.kernels.tiles import export_tiles
    from horus_rules.lab.kernels.tuning import read_tuning
    from horus_rules.render.kernels import package_blocks

    with reporting_errors():
        if tuned and (inputs or rule or template or shape or changes):
            raise HorusError("--tuned has its own template and shapes. Give it alone, or leave it out.")
        if tuned:
            tuning = read_tuning(tuned)
            target = _engine_for(engine, tuning.engine)
            if target and tuning.template == "moe_gemm" and not candidate:
                package = export_tiles(tuning, target, folder)
            else:
                package = export_tuned(tuning, target, folder, candidate)
        else:
            reading = api.Options(window=window, rules=rules or ())
            wanted = _wanted(inputs, rule, template, shape, changes, engine, reading, config)
            wanted = replace(wanted, engine=_engine_for(engine, wanted.engine))
            with open_rig(python) as rig:
                package = export_untimed(wanted, rig, folder, candidate)
    _show(output, asdict(package) | {"verify": package.verify}, package_blocks(package))


def _wanted(
    inputs: list[Path] | None,
    rule: str | None,
    template: str | None,
    shapes: list[str] | None,
    changes: list[str] | None,
    engine: Engine | None,
    reading: api.Options,
    config: Path | None,
) -> "Wanted":
    from horus_rules.lab.kernels.wanted import as_typed, from_finding, require_fields

    if inputs and not (template or shapes):
        with progress_bar() as progress:
            reading.update({"settings": options.settings_from(config), "progress": progress})
            wanted = from_finding(api.check(*inputs, **reading), rule)
    elif template and shapes and not (inputs or rule):
        wanted = as_typed(template, shapes)
    else:
        raise HorusError(
            "give either a run's files, or --template and --shape. `kernels list` has the shapes."
        )
    wanted = wanted.changed(changes or ())
    for shape, _ in wanted.shapes:
        require_fields(wanted.template, shape)
    return replace(wanted, engine=_engine_for(engine, None)) if engine else wanted


def _engine_for(given: Engine | None, known: str | None) -> str | None:
    if not (given or known):
        raise HorusError("the engine is not known. Give --engine vllm, sglang or none.")
    return None if given is Engine.NONE else str(given or known)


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
