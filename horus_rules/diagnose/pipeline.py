"""From files and rule texts to an analysis, by way of the cache."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from horus_rules import cache
from horus_rules.diagnose.analysis import Analysis
from horus_rules.diagnose.selection import selected
from horus_rules.errors import did_you_mean
from horus_rules.graph.focus import with_window
from horus_rules.graph.model import Graph
from horus_rules.graph.window import Window
from horus_rules.ingest.inputs import Inputs
from horus_rules.ingest.load import load
from horus_rules.lang.program import Program, compile_program
from horus_rules.lang.source import Source
from horus_rules.packs import find_packs
from horus_rules.progress import Progress
from horus_rules.settings import Settings


def load_program(
    files: Sequence[Path], settings: Settings | None = None, packs: Mapping[str, Path] | None = None
) -> Program:
    """`files` include those of the packs. Raises on any mistake in them, or in what the settings name."""
    chosen = settings or Settings()
    origin = f"{chosen.file} or --set, " * bool(chosen.file)
    overrides = {
        name: Source(f"{origin}the threshold {name}", text) for name, text in chosen.thresholds.items()
    }
    packs = find_packs(chosen) if packs is None else packs
    program = compile_program([*map(Source.read, files)], packs, overrides).sound()
    known = {parameter.name for parameter in program.parameters}
    for name in overrides.keys() - known:
        hint = did_you_mean(name, known) or "; `rules explain RULE` lists a rule's"
        raise chosen.error(name.rpartition(".")[2], f"`{name}` is not a parameter{hint}")
    selected(program, chosen)
    return program


@contextmanager
def loading(inputs: Inputs, progress: Progress) -> Iterator[Graph]:
    """A graph that was read afresh is written to the cache while it is in use."""
    with ThreadPoolExecutor(1) as background:
        graph = cache.load(f"{inputs.key}.graph", Graph.read)
        if graph is None:
            graph = load(inputs, progress)
            if graph.size < cache.limit():
                background.submit(cache.store, f"{inputs.key}.graph", graph.write)
        yield graph


@contextmanager
def analyse(
    inputs: Inputs,
    baseline: Inputs | None,
    program: Callable[[], Program],
    settings: Settings,
    window: Window,
    progress: Progress,
) -> Iterator[Analysis]:
    """The rules are checked while the files are read, as NumPy and SQLite leave Python idle."""
    with ThreadPoolExecutor(1) as background:
        checking, other = background.submit(program), None
        if baseline:
            with loading(baseline, progress) as whole:
                other = with_window(whole, window.for_baseline())
        with loading(inputs, progress) as whole:
            graph = with_window(whole, window, has_baseline=bool(other))
            yield Analysis(graph, checking.result(), settings, other)
