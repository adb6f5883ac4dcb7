"""The options of `kernels tune` and `kernels export` that say which kernel, at what shapes."""

from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from horus_rules import api
from horus_rules.cli import options
from horus_rules.cli.progress import progress_bar
from horus_rules.errors import HorusError

if TYPE_CHECKING:
    from horus_rules.lab.kernels.wanted import Wanted


class Engine(StrEnum):
    VLLM = "vllm"
    SGLANG = "sglang"
    NONE = "none"


@dataclass
class KernelChoice:
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[INPUT]...", readable=False, help="A run's files, as `check` takes them."),
    ] = None
    rule: Annotated[
        str | None, typer.Option(metavar="NAME", help="The finding, if several propose a kernel.")
    ] = None
    template: Annotated[str | None, typer.Option(metavar="NAME", help="A template, in place of inputs.")] = (
        None
    )
    shape: Annotated[
        list[str] | None,
        typer.Option(metavar='"m=1,2 n=4096 ..."', help="That template's shapes. May be repeated."),
    ] = None
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE,...", help="Set a field of every shape. May be repeated."),
    ] = None
    engine: Annotated[
        Engine | None, typer.Option(help="By default the one that was traced or tuned for.")
    ] = None
    window: options.WindowOption = "auto"
    rules: options.Rules = None
    gpu: options.Gpu = None
    hardware: options.Hardware = None
    config: options.Config = None

    @property
    def names_shapes(self) -> bool:
        return bool(self.inputs or self.rule or self.template or self.shape or self.changes)

    def wanted(self) -> "Wanted":
        from horus_rules.lab.kernels.wanted import as_typed, from_finding, require_fields

        if self.inputs and not (self.template or self.shape):
            with progress_bar() as progress:
                report = api.check(
                    *self.inputs,
                    window=self.window,
                    rules=self.rules or (),
                    gpu=self.gpu,
                    hardware=self.hardware or (),
                    settings=options.settings_from(self.config),
                    progress=progress,
                )
            wanted = from_finding(report, self.rule)
        elif self.template and self.shape and not (self.inputs or self.rule):
            wanted = as_typed(self.template, self.shape)
        else:
            raise HorusError(
                "give either a run's files, or --template and --shape. `kernels list` has the shapes."
            )
        wanted = wanted.changed(self.changes or ())
        for shape, _ in wanted.shapes:
            require_fields(wanted.template, shape)
        return replace(wanted, engine=self.engine_or(None)) if self.engine else wanted

    def engine_or(self, known: str | None) -> str | None:
        if not (self.engine or known):
            raise HorusError("the engine is not known. Give --engine vllm, sglang or none.")
        return None if self.engine is Engine.NONE else str(self.engine or known)
