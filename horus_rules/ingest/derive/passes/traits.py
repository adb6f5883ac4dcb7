"""Reads `rules/lib/kernel_traits.toml` against the kernels' names. Each distinct name is matched once."""

import numpy as np

from horus_rules.graph.architecture import PRECISIONS
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, Table, follow
from horus_rules.graph.vocabulary import BACKENDS, FAMILIES, TRAIT_PATTERNS, families
from horus_rules.ingest.derive.names import first_match, without_parameters


class KernelNames:
    """Gives arrays with an entry for each distinct name. `of_kernel` points into them."""

    def __init__(self, graph: Graph) -> None:
        kernels = graph["kernels"]
        example = np.full(len(graph.texts) + 1, MISSING)
        example[kernels.name] = np.arange(len(kernels))
        used = example != MISSING
        self.of_kernel: Array = (np.cumsum(used) - 1)[kernels.name]
        self.family, self.op = kernels.family[example[used]], kernels.op[example[used]]
        self.texts = [without_parameters(graph.text(name) or "") for name in kernels.name[example[used]]]

    def trait(self, table: str, choices: tuple[str, ...]) -> Array:
        patterns = TRAIT_PATTERNS[table]
        codes = np.array([choices.index(key) if key in choices else MISSING for key in patterns], np.int8)
        return follow(codes, first_match(self.texts, list(patterns.values())))

    def has(self, table: str, key: str) -> Array:
        matches: Array = self.trait(table, (key,)) != MISSING
        return matches

    def kernels(self, wanted: Array) -> Array:
        """The ids of the kernels whose name is wanted."""
        return np.flatnonzero(wanted.take(self.of_kernel))

    def in_family(self, *names: str) -> Array:
        return np.isin(self.family, families(*names))


def add_traits(kernels: Table, names: KernelNames) -> None:
    backend, fuses = names.trait("backend", BACKENDS), names.trait("fuses", FAMILIES)
    fuses[(fuses == names.family) | names.in_family("elementwise", "other")] = MISSING
    precision, weights = (names.trait(table, PRECISIONS) for table in ("precision", "weight_precision"))
    matmul = names.in_family("gemm", "moe")
    precision[~matmul & ~names.in_family("attention")] = MISSING
    # FlashInfer names the cache's type, which it widens.
    precision[
        ~matmul & (backend == BACKENDS.index("flashinfer")) & (precision == PRECISIONS.index("fp8"))
    ] = MISSING
    # These two only ever unpack their weights, so the arithmetic says nothing of how they are stored.
    unpacks = np.isin(backend, [BACKENDS.index(name) for name in ("marlin", "machete")])
    weights = np.where(matmul, np.where((weights == MISSING) & ~unpacks, precision, weights), MISSING)
    traits = {"backend": backend, "fuses": fuses, "precision": precision, "weight_precision": weights}
    for column, by_name in traits.items():
        kernels.columns[column] = by_name.astype(np.int8).take(names.of_kernel)
