"""Reads a server's model, layout and GPU back from the graph, as plain values."""

from dataclasses import fields

import msgspec
import numpy as np

from horus_rules.graph.architecture import Architecture, Layout
from horus_rules.graph.hardware import Gpu
from horus_rules.graph.model import Graph
from horus_rules.graph.rows import rows
from horus_rules.graph.table import MISSING


def architecture_of(graph: Graph, server: int) -> Architecture | None:
    """None unless a config gave the shape of this server's model."""
    if server == MISSING or (number := graph["servers"].architecture[server]) == MISSING:
        return None
    (model,) = rows(graph, "models", np.array([number]))
    return (
        Architecture(**{f.name: model[f.name] for f in fields(Architecture)}) if model["has_shape"] else None
    )


def layout_of(graph: Graph, server: int) -> Layout | None:
    """None unless its flags are known."""
    if server == MISSING or graph["servers"].tp[server] == MISSING:
        return None
    return Layout(**{f.name: int(graph["servers"].columns[f.name][server]) for f in fields(Layout)})


def gpu_of(graph: Graph, server: int) -> Gpu | None:
    """Its entry in the hardware files, as it was when the graph was built."""
    if server == MISSING or (number := graph["servers"].hardware[server]) == MISSING:
        return None
    return msgspec.convert(graph.notes.hardware[number], Gpu)
