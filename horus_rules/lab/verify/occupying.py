"""Takes a notebook and the GPUs for one command, after clearing up what a killed one left."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager

from horus_rules.lab.verify import gpus
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.crew import Crew
from horus_rules.lab.verify.notebook import Notebook
from horus_rules.lab.verify.records import Machine
from horus_rules.lab.verify.site import Nodes, ThisMachine, hardware_for
from horus_rules.lab.verify.workspace import Workspace
from horus_rules.units import counted


@contextmanager
def occupying(
    notebook: Notebook,
    bench: Bench,
    say: Callable[[str], None],
    nodes: Nodes | None = None,
    earlier: Collection[Machine] = (),
) -> Iterator[Crew]:
    """The caller holds the workspace. Only nodes that are like the `earlier` machines are used."""
    crew = Crew(Workspace(notebook.path), say)
    if ended := crew.workspace.clear_up(notebook, bench.masker):
        say(f"Ended {counted(ended, 'process', 'processes')} that a killed run had left.")
    with ExitStack() as stack:
        if nodes:
            from horus_rules.lab.nodes.choosing import node_sites

            crew.sites += stack.enter_context(node_sites(nodes, bench, earlier, crew, say))
        else:
            crew.sites.append(here := ThisMachine(hardware_for(bench)))
            stack.enter_context(gpus.reserved(here.hardware.gpus))
        stack.callback(lambda: crew.call_off(crew.at_work))
        yield crew
