"""The bytes and operations of one step on one GPU, and the time that they take at its ceilings."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from horus_rules.diagnose.costs.report import Ceiling, Term
from horus_rules.graph.architecture import BYTES_PER_VALUE, Architecture, Layout
from horus_rules.graph.hardware import Gpu
from horus_rules.units import US

_TERA_A_SECOND = 1000  # in operations a nanosecond


@dataclass
class Physics:
    """`tokens` are those of one attention group. A floor assumes the kindest case, an estimate the usual."""

    model: Architecture
    layout: Layout
    gpu: Gpu
    ceilings: dict[str, Ceiling] = field(default_factory=dict)  # those that were used

    def weight_traffic(self, tokens: float, overlaps: str | None = None) -> Term:
        """At the floor every token picks the same experts."""
        model, layout = self.model, self.layout
        fewest = model.read_bytes(model.expert_share(), layout)
        usual = model.read_bytes(model.expert_share(tokens * layout.attention_dp), layout)
        return self._traffic("weight_traffic", fewest, usual, overlaps)

    def kv_traffic(self, requests: float, context: float | None) -> Term:
        if context is None:
            return Term(name="kv_traffic")
        size = requests * self.model.kv_bytes(context, self.layout)
        return self._traffic("kv_traffic", size, size, None)

    def decode_compute(self, tokens: float) -> Term:
        return self._compute("decode_compute", tokens, tokens, 0, overlaps="weight_traffic")

    def prefill_compute(self, tokens: float, prompt: float) -> Term:
        """A prompt's tokens look back at half of it on average, and only its last goes through the head."""
        model, layout = self.model, self.layout
        width = model.attention_heads / layout.attention_tp * (model.head_size + model.value_head_size)
        scores = 2 * tokens * width * model.attended(prompt) / 2 / layout.pp
        return self._compute("prefill_compute", tokens, 0, scores, overlaps=None)

    def collectives(self, tokens: float) -> Term:
        """A layer sums its attention over a group, and its MLP over the stage, each as a ring all-reduce."""
        model, layout, gpu = self.model, self.layout, self.gpu
        if layout.stage_gpus == 1:
            return Term(name="collectives", amount=0, unit="bytes", floor_ns=0, estimate_ns=0)
        if not gpu.link_gb_per_s:
            return Term(name="collectives")
        layers, message = (
            model.layers / layout.pp,
            tokens * model.hidden_size * BYTES_PER_VALUE[model.precision],
        )
        sums = [(layout.attention_tp, message), (layout.stage_gpus, message * layout.attention_dp)]
        sums = [(ranks, size) for ranks, size in sums if ranks > 1]
        sent = layers * sum(2 * size * (ranks - 1) / ranks for ranks, size in sums)
        # A switch that adds can halve a ring's bytes, and groups need exchange only some tokens.
        least = layers * (1 + (layout.attention_dp == 1)) * message * (1 - 1 / layout.attention_tp)
        waiting = layers * len(sums) * gpu.collective_latency_us * US
        return Term(
            name="collectives",
            amount=sent,
            unit="bytes",
            floor_ns=round(least / gpu.link_gb_per_s),
            estimate_ns=round(waiting + sent / (gpu.link_gb_per_s * gpu.link_efficiency)),
            ceilings=[self._use("link_gb_per_s", "GB/s", "link"), self._use("collective_latency_us", "us")],
        )

    def model_loading(self) -> Term:
        """It has no floor, since the weights may be in the host's memory already."""
        return Term(
            name="model_loading",
            amount=self.model.weight_bytes(self.layout),
            unit="bytes",
            estimate_ns=round(self.model.weight_bytes() / self.gpu.storage_gb_per_s),
            ceilings=[self._use("storage_gb_per_s", "GB/s")],
        )

    def _traffic(self, name: str, fewest: float, usual: float, overlaps: str | None) -> Term:
        peak = self.gpu.memory_gb_per_s
        return Term(
            name=name,
            amount=usual,
            unit="bytes",
            floor_ns=round(fewest / peak),
            estimate_ns=round(usual / (peak * self.gpu.memory_efficiency)),
            overlaps=overlaps,
            ceilings=[self._use("memory_gb_per_s", "GB/s", "memory")],
        )

    def _compute(self, name: str, tokens: float, sampled: float, scores: float, overlaps: str | None) -> Term:
        model, layout = self.model, self.layout
        shared = layout.tp / layout.attention_tp  # SGLang's groups pool their tokens for the MLP and head
        rows = {
            "attention": tokens,
            "router": tokens,
            "mlp": tokens * shared,
            "experts": tokens * layout.attention_dp * model.expert_share(),
            "head": sampled * shared,
        }
        work = [(model.precision, scores)]
        for part, weights in model.weights(layout).items():
            precision = model.precision if weights.precision == model.precision else model.matmul_precision
            work.append((precision, 2 * weights.values * rows.get(part, 0)))
        peaks = [(self.gpu.tflops(precision), flops) for precision, flops in work if flops]
        floor = sum(flops / (peak * _TERA_A_SECOND) for (_, peak), flops in peaks)
        return Term(
            name=name,
            amount=sum(flops for _, flops in peaks),
            unit="flops",
            floor_ns=round(floor),
            estimate_ns=round(floor / self.gpu.compute_efficiency),
            overlaps=overlaps,
            ceilings=sorted({self._use(key, "TFLOP/s", "compute") for (key, _), _ in peaks}),
        )

    def _use(self, name: str, unit: str, efficiency: str | None = None) -> str:
        key = f"gpu.{self.gpu.key}.{name}"
        share = efficiency and f"{efficiency}_efficiency"
        self.ceilings[key] = Ceiling(
            key=key,
            value=getattr(self.gpu, name),
            unit=unit,
            efficiency=getattr(self.gpu, share) if share else None,
            efficiency_key=share,
        )
        return key


def combined(name: str, terms: Iterable[Term]) -> Term:
    """The estimate adds the terms, taking the larger of two that overlap.

    The floor lets memory, arithmetic and links all work at once, so only terms on one ceiling add.
    """
    estimates: dict[str, int] = {}
    floors: dict[tuple[str, ...], int] = {}
    for term in terms:
        group, resource = term.overlaps or term.name, tuple(term.ceilings)
        estimates[group] = max(estimates.get(group, 0), term.estimate_ns or 0)
        floors[resource] = floors.get(resource, 0) + (term.floor_ns or 0)
    return Term(name=name, floor_ns=max(floors.values()), estimate_ns=sum(estimates.values()))


def scaled(name: str, term: Term, factor: float) -> Term:
    floor, estimate = (round((time or 0) * factor) for time in (term.floor_ns, term.estimate_ns))
    return Term(name=name, floor_ns=floor, estimate_ns=estimate)
