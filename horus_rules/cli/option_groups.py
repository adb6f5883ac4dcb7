"""The options that several commands take together, declared once."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Any

from horus_rules import api
from horus_rules.cli import options
from horus_rules.settings import Settings


@dataclass
class Loading:
    """How a run is loaded."""

    window: options.WindowOption = "auto"
    rules: options.Rules = None
    assignments: options.Assignments = None
    config: options.Config = None
    baseline: options.Baseline = None
    engine_source: options.EngineSource = None
    run: options.RunOption = None
    gpu: options.Gpu = None
    hardware: options.Hardware = None

    def settings(self) -> Settings:
        return options.settings_from(self.config).overridden((), (), self.assignments or ())

    def chosen(self, inputs: Iterable[Path]) -> api.Options:
        return api.Options(
            window=self.window,
            rules=self.rules or (),
            baseline=self.baseline or (),
            settings=self.settings(),
            engine_source=self.engine_source,
            run=self.run,
            gpu=self.gpu,
            hardware=self.hardware or (),
        )


@dataclass
class Checking(Loading):
    """Also which rules run, and what settles their findings."""

    select: options.Select = None
    ignore: options.Ignore = None
    notebook: options.Notebook = None

    def settings(self) -> Settings:
        return super().settings().overridden(self.select or (), self.ignore or (), ())

    def chosen(self, inputs: Iterable[Path]) -> api.Options:
        return super().chosen(inputs) | api.Options(notebook=options.notebook_from(self.notebook, inputs))


def with_group(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a signature, so this shows it the fields of the command's dataclass in its place."""
    declared = list(inspect.signature(command).parameters.values())
    (group,) = (each for each in declared if is_dataclass(each.annotation))
    fields = inspect.signature(group.annotation).parameters
    spread = [part for each in declared for part in (fields.values() if each is group else [each])]

    @wraps(command)
    def call(**given: Any) -> None:
        filled = group.annotation(**{name: given.pop(name) for name in fields})
        command(**given, **{group.name: filled})

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in spread])
    call.__annotations__ = {each.name: each.annotation for each in spread}
    call.__dict__["__signature__"] = signature
    return call
