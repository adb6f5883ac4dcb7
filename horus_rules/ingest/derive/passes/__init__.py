"""What happens inside a step: its passes and layers, the kernels' roles and sizes, and its critical path."""

from horus_rules.graph.model import Graph
from horus_rules.ingest.derive.passes.critical_path import mark_critical_paths
from horus_rules.ingest.derive.passes.layers import fold_steps
from horus_rules.ingest.derive.passes.shapes import add_shapes
from horus_rules.ingest.derive.passes.step_sizes import size_steps
from horus_rules.ingest.derive.passes.traits import KernelNames, add_traits


def describe_passes(graph: Graph) -> None:
    """Runs once the traces and the servers are together, since sizes come from both."""
    names = KernelNames(graph)
    add_traits(graph["kernels"], names)
    fold_steps(graph, names)
    size_steps(graph, names)
    add_shapes(graph, names)
    mark_critical_paths(graph["kernels"], graph["steps"])
