"""Holds the kernel, a template's own or a candidate's, and calls, compiles or times it."""

import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..records import Config, Fault, Shape
from .arena import Arena
from .timing import Race
from .watch import Watch

_A_CANDIDATES_OWN = ("launch", "Config", "default_config", "search_space")


class Runner:
    def __init__(self, device: str, file: Path) -> None:
        self._device, self._file, self._watch = device, file, Watch()
        self._kernels: dict[tuple[str, str | None], Any] = {}
        self._arena: Arena | None = None
        self._race: Race | None = None

    def configs(self, template: str, candidate: str | None, shape: Shape) -> list[Config]:
        """The default first."""
        kernel = self._kernel(template, candidate)
        parsed = kernel.Shape.parse(shape)
        found = [asdict(config) for config in (kernel.default_config(parsed), *kernel.search_space(parsed))]
        if any(type(value) is not int for config in found for value in config.values()):
            raise Fault("raises", "the fields of its `Config` must be whole numbers")
        return [*{str(config): config for config in found}.values()]

    def run(self, layout: dict[str, Any], muted: bool = False, **call: Any) -> int:
        launch = self._launch(**call)
        if not self._arena or self._arena.layout != layout:
            self._arena = Arena(layout, self._device)
        self._arena.load(self._file)
        self._watch.muted = muted
        try:
            self._watch.call(launch, self._arena.tensors(), is_triton="ranks" not in call["shape"])
        finally:
            self._watch.muted = False
        self._arena.save(self._file)
        return self._watch.launches

    def compile(self, template: str, candidate: str | None, shape: Shape, arch: int) -> list[dict[str, Any]]:
        kernel = self._kernel(template, candidate)
        parsed = kernel.Shape.parse(shape)
        compile_for = import_module("horus_kernels._compile").compile_for
        return [each._asdict() for each in compile_for(kernel, parsed, kernel.default_config(parsed), arch)]

    def time(self, layout: dict[str, Any], baselines: list[str], pairs: int, **call: Any) -> dict[str, Any]:
        launch = self._launch(**call)
        if not self._race or (self._race.layout, self._race.kinds) != (layout, baselines):
            self._race = None  # its memory first
            self._race = Race(
                import_module(f"horus_kernels.{call['template']}"), layout, baselines, self._device
            )
        with self._watch.conduct():
            return self._race.run(launch, pairs)

    def replay(self, which: int, **_: Any) -> None:
        assert self._race
        self._race.replay(self._file, which)

    def _launch(
        self, template: str, candidate: str | None, shape: Shape, config: Config | None
    ) -> Callable[..., object]:
        kernel = self._kernel(template, candidate)
        parsed = kernel.Shape.parse(shape)
        fields = asdict(kernel.default_config(parsed)) if config is None else config
        return partial(kernel.launch, parsed, kernel.Config(**fields))  # as an exported package makes it

    def _kernel(self, template: str, candidate: str | None) -> Any:
        if (template, candidate) not in self._kernels:
            parts = dict(vars(import_module(f"horus_kernels.{template}")))
            if candidate:
                with self._watch.conduct():
                    own = vars(_imported(candidate))
                if "launch" not in own:
                    raise Fault("raises", "it defines no `launch(shape, config, **tensors)`")
                if "Config" in own:
                    parts["search_space"] = lambda shape: []  # the template's may not fit it
                parts |= {name: own[name] for name in _A_CANDIDATES_OWN if name in own}
            self._kernels[template, candidate] = SimpleNamespace(**parts)
        return self._kernels[template, candidate]


def _imported(path: str) -> Any:
    """Beside the templates, so that an edited copy of one works as it is."""
    name, sys.dont_write_bytecode = "horus_kernels.candidate", True
    spec = spec_from_loader(name, SourceFileLoader(name, path))
    assert spec and spec.loader
    sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
