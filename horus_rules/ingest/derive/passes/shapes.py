"""Gives sizes to matrix multiplies, and to the row-wise kernels that feed them."""

from dataclasses import replace

import numpy as np

from horus_rules.graph.architecture import PRECISIONS
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, Table, count_by, follow
from horus_rules.graph.vocabulary import BACKENDS, OPS, Phase, Role, Stage, families, ops
from horus_rules.ingest.derive.passes import multiplies
from horus_rules.ingest.derive.passes.attention import size_attention
from horus_rules.ingest.derive.passes.multiplies import EXPERT_ROLES, IN_ATTENTION, Multiply
from horus_rules.ingest.derive.passes.served import Served, served_models
from horus_rules.ingest.derive.passes.sizes import Size, Sizes, cases, steps_with
from horus_rules.ingest.derive.passes.traits import KernelNames

_GEMM, _NORM, _QUANT = families("gemm", "norm", "quant")
_GATED = OPS.index("gated_activation")


def add_shapes(graph: Graph, names: KernelNames) -> None:
    served, model_of = served_models(graph, names)
    sizes = Sizes(len(graph["kernels"]))
    _Multiplies(graph, names, served, model_of).add_to(sizes)
    _size_row_wise(graph["kernels"], names, sizes)
    size_attention(graph, names, served, model_of, sizes)
    sizes.write(graph)


class _Multiplies:
    def __init__(self, graph: Graph, names: KernelNames, served: list[Served], model_of: Array) -> None:
        self._graph, self._names, self._served = graph, names, served
        self._kernels, steps = graph["kernels"], graph["steps"]
        role = np.where(self._kernels.stage == Stage.TARGET, self._kernels.role, MISSING)
        # All that a multiply's size takes from its step.
        self._steps = Table(
            model=model_of,
            tokens=steps.tokens,
            rows=np.where(steps.padded_tokens == MISSING, steps.tokens, steps.padded_tokens),
            # The head sees one row of a prompt, and every row of a draft.
            head_rows=np.where(steps.phase == Phase.DECODE, steps.tokens, steps.running),
            fuses_shared=steps_with(graph, role == Role.ROUTER)
            & ~steps_with(graph, role == Role.SHARED_DOWN),
            exchanges=steps_with(graph, self._kernels.op == OPS.index("all_to_all")),
        )

    def add_to(self, sizes: Sizes) -> None:
        kernels, spans, names = self._kernels, self._graph["spans"], self._names
        ids = names.kernels(
            names.in_family("gemm", "moe") & ~np.isin(names.op, ops("split_k_reduce", "lora"))
        )
        step_case = cases(list(self._steps.columns.values()))[1]
        alike = [
            names.of_kernel[ids],
            kernels.role[ids],
            kernels.stage[ids],
            follow(step_case, kernels.step[ids]),
        ]
        sizes.add(ids, alike, lambda at: self._size(ids[at], self._inferred(ids[at])))

        # Several kernels of one operator share its work in unknown parts.
        shaped = ids[kernels.shape[ids] != MISSING]
        shaped = shaped[count_by(kernels.span[shaped], len(spans))[kernels.span[shaped]] == 1]
        operator, inputs = spans.name[kernels.span[shaped]], kernels.shape[shaped]

        def recorded(at: int) -> Size | None:
            found = multiplies.recorded(self._graph.text(operator[at]), self._graph.text(inputs[at]))
            size = self._size(shaped[at], found)
            return size and replace(size, inferred=False)

        sizes.add(shaped, [operator, inputs, names.of_kernel[shaped], kernels.role[shaped]], recorded)

    def _size(self, kernel: int, found: Multiply | None) -> Size | None:
        if not found:
            return None
        kernels, served, role = self._kernels, self._model(kernel), self._kernels.role[kernel]
        precision, weights = (
            None if code == MISSING else PRECISIONS[code]
            for code in (kernels.precision[kernel], kernels.weight_precision[kernel])
        )
        if served:
            weights = weights or multiplies.weights_of(role, served.model)
            widened = weights == served.model.precision or kernels.backend[kernel] == BACKENDS.index("marlin")
            precision = precision or (served.model.precision if widened else served.model.matmul_precision)
        moved = found.bytes(precision, weights)
        size = Size(flops=found.flops(), bytes=moved, precision=precision, weight_precision=weights)
        if served and not served.stated and role in EXPERT_ROLES:
            return size  # whole experts or slices of all are the same work, in other shapes
        shape = f"[[{found.m}, {found.k}], [{found.k}, {found.n}]]" if found.m else None
        return replace(size, m=found.m, n=found.n, k=found.k, shape=shape)

    def _inferred(self, kernel: int) -> Multiply | None:
        kernels, steps, served = self._kernels, self._steps, self._model(kernel)
        step, role, rows = kernels.step[kernel], kernels.role[kernel], None
        if role != MISSING and kernels.stage[kernel] == Stage.TARGET:
            # Where ranks exchange tokens, only attention is sure to run on this step's own.
            if role in IN_ATTENTION or not (
                steps.exchanges[step] or (served and served.layout.attention_dp > 1)
            ):
                rows = max(int((steps.head_rows if role == Role.HEAD else steps.rows)[step]), 0) or None
            else:
                served = None
        if role not in EXPERT_ROLES:
            named = multiplies.compiled(self._names.texts[self._names.of_kernel[kernel]], rows)
            if named or not served:
                return named
            return multiplies.configured(role, served.model, served.layout, rows)
        if not served or not rows:
            return None
        tokens, shared = int(steps.tokens[step]), bool(steps.fuses_shared[step])
        return multiplies.of_experts(role, served.model, served.layout, rows, tokens, shared)

    def _model(self, kernel: int) -> Served | None:
        """A drafter is another model."""
        if self._kernels.stage[kernel] != Stage.TARGET or self._kernels.role[kernel] == MISSING:
            return None
        number = self._steps.model[self._kernels.step[kernel]]
        return None if number == MISSING else self._served[number]


def _size_row_wise(kernels: Table, names: KernelNames, sizes: Sizes) -> None:
    """A norm, activation or quantise kernel is as wide as the multiply that it feeds."""
    ids = names.kernels(names.in_family("norm", "quant") | (names.op == _GATED))
    ids = ids[(kernels.next[ids] != MISSING) & (kernels.shape[ids] == MISSING)]
    fed = kernels.next[ids]
    quantised = (kernels.family[fed] == _QUANT) & (kernels.next[fed] != MISSING)
    fed[quantised] = kernels.next[fed[quantised]]
    role, size = kernels.role[fed], sizes.of_kernel[fed]
    feeds = (size != MISSING) & (kernels.family[fed] == _GEMM)
    feeds &= ~np.isin(role, (MISSING, Role.HEAD, Role.K_ABSORB, Role.V_ABSORB, Role.KEY, Role.VALUE))
    # Of MLA's two norms in a row, the second is the cache's.
    second = np.flatnonzero((role == Role.Q_UP) & (kernels.family[ids] == _NORM))
    feeds[second] &= follow(kernels.family, kernels.previous[ids[second]]) != _NORM
    ids, size = ids[feeds], size[feeds]

    def size_of(at: int) -> Size | None:
        multiply = sizes.all[size[at]]
        width = (multiply.k or 0) * (2 if kernels.op[ids[at]] == _GATED else 1)
        return Size(multiply.m, width, shape=f"[[{multiply.m}, {width}]]") if multiply.m else None

    sizes.add(ids, [size, kernels.op[ids]], size_of)
