"""From files and rule texts to an analysis, by way of the cache."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from horus_rules import cache
from horus_rules.diagnose.analysis import Analysis
from horus_rules.graph.focus import with_window
from horus_rules.graph.model import Graph
from horus_rules.graph.window import Window
from horus_rules.ingest.inputs import Inputs
from horus_rules.ingest.load import load
from horus_rules.ingest.traces import Progress
from horus_rules.lang.program import Program, compile_program
from horus_rules.lang.source import Source
from horus_rules.resources import LIBRARY, RULES


def load_program(own_files: Sequence[Path]) -> Program:
    built_in = sorted(RULES.rglob("*.horus"))
    return compile_program(
        library=tuple(Source.read(path) for path in built_in if path.parent == LIBRARY),
        built_in=tuple(Source.read(path) for path in built_in if path.parent != LIBRARY),
        own=tuple(Source.read(path) for path in own_files),
    )


@contextmanager
def analyse(inputs: Inputs, program: Program, window: Window, progress: Progress) -> Iterator[Analysis]:
    with ThreadPoolExecutor(1) as background:
        graph = cache.load(f"{inputs.key}.graph", Graph.read)
        if graph is None:
            graph = load(inputs, progress)
            background.submit(cache.store, f"{inputs.key}.graph", graph.write)
        yield Analysis(with_window(graph, window), program)
