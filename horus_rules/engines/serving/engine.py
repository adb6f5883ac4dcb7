"""What a capture must know of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Literal

from horus_rules.engines.serving.arguments import parse

Profiler = Literal["torch", "nsys", "none"]
Role = Literal["prefill", "decode"]
Answers = Mapping[str, dict[str, Any]]  # each route's JSON, empty if the server has no such route
LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Launch:
    profiler: Profiler
    traces: str  # as the server sees it
    admin_key: str
    has_gpu: bool = True
    legacy: bool = False  # the engine is too old for `Engine.recent_flag`


@dataclass
class Switches:
    flags: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Description:
    """What a running server says of itself."""

    version: str | None
    effective: dict[str, str]
    model: str | None = None  # a folder or a name on the hub
    revision: str | None = None
    role: Role | None = None
    gpus: int | None = None
    traces: str | None = None  # where it writes them, if that was settled when it started
    records_stacks: bool = False


class Engine(ABC):
    name: str
    default_port: int
    entry_points: tuple[tuple[str, ...], ...]
    aliases: Mapping[str, str]
    variable_prefixes: tuple[str, ...]
    recent_flag: str  # one that we add and that older releases refuse
    names_steps_on_request: bool  # under `nsys`, only between `/start_profile` and `/stop_profile`
    info_routes: tuple[str, ...]
    how_to_show_flags: str
    how_to_allow_profiling: str

    def arguments(self, command: Sequence[str]) -> list[str] | None:
        """The words after the engine's own entry point, if the command has one."""
        for at, word in enumerate(command):
            for first, *rest in self.entry_points:
                after = at + 1 + len(rest)
                if PurePath(word).name == first and list(command[at + 1 : after]) == rest:
                    return list(command[after:])
        return None

    def requested(self, command: Sequence[str]) -> dict[str, str]:
        words = self.arguments(command)
        return parse(command if words is None else words, self.aliases)

    @abstractmethod
    def switches(self, launch: Launch) -> Switches:
        """Turns on the profiler, the metrics and the route that shows the effective flags."""

    @abstractmethod
    def loopback(self, requested: Mapping[str, str], scratch: PurePath) -> dict[str, str]:
        """The variables that keep the engine's own processes from meeting on a public interface."""

    @abstractmethod
    def profile_request(self, launch: Launch) -> dict[str, Any]:
        """The body for `/start_profile`."""

    @abstractmethod
    def describe(self, answers: Answers) -> Description: ...
