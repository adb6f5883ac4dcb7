"""Works out a size once for each distinct case, and writes the kernels' columns from those."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from horus_rules.graph.architecture import PRECISIONS
from horus_rules.graph.model import Graph, Numbering
from horus_rules.graph.table import MISSING, Array, count_by, missing


@dataclass(frozen=True)
class Size:
    m: int | None = None
    n: int | None = None
    k: int | None = None
    flops: int | None = None
    bytes: int | None = None
    shape: str | None = None
    precision: str | None = None
    weight_precision: str | None = None
    inferred: bool = True


class Sizes:
    def __init__(self, kernel_count: int) -> None:
        self.all: list[Size] = []
        self.of_kernel = missing(kernel_count)

    def add(self, ids: Array, alike: list[Array], size_of: Callable[[int], Size | None]) -> None:
        """Kernels with equal values in all of `alike` have one size. `size_of` takes a position in `ids`.

        A size replaces an earlier one, and None leaves it.
        """
        examples, case = cases(alike)
        numbers = missing(len(examples))
        for number, position in enumerate(examples.tolist()):
            if size := size_of(position):
                numbers[number] = len(self.all)
                self.all.append(size)
        self.of_kernel[ids] = np.maximum(numbers[case], self.of_kernel[ids])

    def write(self, graph: Graph) -> None:
        """A recorded shape's text, and a precision that the name gives, stay."""
        kernels, sizes = graph["kernels"], [*self.all, Size(inferred=False)]
        which = self.of_kernel.astype(np.intp)
        for column, bits in {"m": 32, "n": 32, "k": 32, "flops": 64, "bytes": 64}.items():
            values = (getattr(size, column) for size in sizes)
            fitting = [value if value and 0 < value < 2 ** (bits - 1) else MISSING for value in values]
            kernels.columns[column] = np.array(fitting, f"int{bits}").take(which)
        kernels.shape_inferred = np.array([size.inferred for size in sizes]).take(which)

        shapes: Numbering[str] = Numbering()
        shape = shapes.add_all(size.shape for size in sizes)
        added = {"shape": np.where(shape == MISSING, shape, shape + len(graph.texts))}
        graph.texts += shapes.all()
        for column in ("precision", "weight_precision"):
            named = (getattr(size, column) for size in sizes)
            added[column] = np.array([PRECISIONS.index(name) if name else MISSING for name in named], np.int8)
        for column, by_size in added.items():
            known = kernels.columns[column]
            kernels.columns[column] = np.where(
                known == MISSING, by_size.astype(known.dtype).take(which), known
            )


def steps_with(graph: Graph, holds: Array) -> Array:
    """Which steps have a kernel for which it holds."""
    return count_by(graph["kernels"].step[holds], len(graph["steps"])) > 0


def cases(columns: list[Array]) -> tuple[Array, Array]:
    """A row for each distinct combination of values, and the combination that each row has."""
    case, count = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        span = int(column.max(initial=0)) - MISSING + 1
        if count * span >= 2**62:
            case, count = cases([case])[1].astype(np.int64), len(case)
            column, span = cases([column])[1], len(column) + 1
        case, count = case * span + column, count * span
    encoded = pa.array(case).dictionary_encode()  # by hashing, which is faster than a sort
    case = encoded.indices.to_numpy()
    examples = np.empty(len(encoded.dictionary), np.int64)
    examples[case] = np.arange(len(case))
    return examples, case
