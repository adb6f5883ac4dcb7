"""A site is where servers run: this machine, or a node. An errand is a function that runs there."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self, TypeVar

from horus_rules.errors import HorusError
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.command import Command
from horus_rules.lab.verify.gpus import Gpu, gpus_named, machine_with
from horus_rules.lab.verify.records import Machine, Run
from horus_rules.lab.verify.scratch import Scratch

T = TypeVar("T")
Files = dict[str, bytes]

CANCELLED, CALLED_OFF = 0, -1  # among the signals: by the user in the notebook, and by us


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


@dataclass(frozen=True)
class Nodes:
    """A Ray cluster, and which of its nodes may be used: with no `names`, any."""

    address: str
    names: Sequence[str]

    @classmethod
    def of(cls, ray: str | None, names: Sequence[str]) -> Self | None:
        if names and ray is None:
            raise HorusError("--node names a node of a Ray cluster. Give --ray too.")
        return None if ray is None else cls(ray, [names] if isinstance(names, str) else names)


@dataclass(frozen=True)
class Ground:
    """What an errand is given where it runs."""

    scratch: Scratch
    signals: list[int]  # it stops as soon as there is one, and hurries at the second
    tell: Callable[[int, str, float], None] = lambda run, stage, done: None
    keep: Callable[[Run, Files], None] = lambda run, files: None  # a run that has ended

    def is_hurried(self) -> bool:
        return len(self.signals) > 1


@dataclass(frozen=True)
class Hardware:
    gpus: list[Gpu]  # all that its servers use
    slots: list[Machine]  # with the first set of GPUs, and with any second

    @property
    def machine(self) -> Machine:
        return self.slots[0]


def hardware_for(bench: Bench, node: str | None = None) -> Hardware:
    """Of the machine on which this is called."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES") if bench.visible is None else bench.visible
    sets = [gpus_named(each) for each in (first, *filter(None, [bench.pilot.server.second_gpus]))]
    used = dict.fromkeys(gpu for each in sets for gpu in each)
    return Hardware([*used], [machine_with(each, node) for each in sets])


class Site(Protocol):
    """Each method may raise `WorkerLostError` or `NodeLostError`."""

    hardware: Hardware

    def run(self, errand: Callable[[Ground], T], ground: Ground, heeds_signals: bool = True) -> T: ...

    def carried(self, command: Command) -> Command:
        """As it must be there, once the folders that it names have been sent."""

    def filling(self, folder: Path) -> AbstractContextManager[Path]:
        """Where an errand writes what is afterwards in this folder."""

    def as_here(self, text: str) -> str:
        """With our own paths in place of those that `carried` and `filling` gave."""


@dataclass(eq=False)
class ThisMachine:
    hardware: Hardware

    def run(self, errand: Callable[[Ground], T], ground: Ground, heeds_signals: bool = True) -> T:
        return errand(ground)

    def carried(self, command: Command) -> Command:
        return command

    def filling(self, folder: Path) -> AbstractContextManager[Path]:
        return nullcontext(folder)

    def as_here(self, text: str) -> str:
        return text
