"""What differs between the engines as servers: their commands, their profiler switches and their routes."""

from collections.abc import Sequence
from pathlib import PurePath

from horus_rules.engines.serving.engine import Description, Engine, Launch, Profiler, Switches
from horus_rules.engines.serving.sglang import Sglang
from horus_rules.engines.serving.vllm import Vllm

__all__ = ["ENGINES", "Description", "Engine", "Launch", "Profiler", "Switches", "recognise"]

ENGINES: dict[str, Engine] = {engine.name: engine for engine in (Vllm(), Sglang())}


def recognise(command: Sequence[str]) -> Engine | None:
    """The engine that a command runs or, for a wrapper, the only one that it names."""
    for engine in ENGINES.values():
        if engine.arguments(command) is not None:
            return engine
    named = {PurePath(word).name for word in command} & ENGINES.keys()
    return ENGINES[named.pop()] if len(named) == 1 else None
