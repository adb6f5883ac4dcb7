"""Puts the terms of the cost ledger together, each beside its measurement."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from horus_rules.diagnose.costs.physics import Physics, combined, scaled
from horus_rules.diagnose.costs.report import CostInput, CostLedger, Reading, Section, Term, Trust
from horus_rules.graph.architecture import Architecture, Layout
from horus_rules.graph.hardware import Gpu

Measured = Mapping[str, Mapping[str, Reading]]  # by section, then by term
_ONLY_MEASURED = ("other_kernels", "opaque_replays")
_GPUS_IN_A_MACHINE = 8


@dataclass
class Workload:
    """The steps that are priced, on one scheduler. A size that is not known is left out."""

    inputs: dict[str, CostInput] = field(default_factory=dict)
    speculates: bool = False

    def offer(self, name: str, value: float | None, source: str, confidence: Trust) -> None:
        """The first positive value offered for a name is kept."""
        if name not in self.inputs and value and value > 0:
            unit = "requests" if name == "batch" else "tokens"
            shown = round(value) if value >= 100 or value == round(value) else round(value, 2)
            self.inputs[name] = CostInput(
                name=name, value=shown, unit=unit, source=source, confidence=confidence
            )

    def get(self, name: str) -> float | None:
        return float(self.inputs[name].value) if name in self.inputs else None


def build(
    model: Architecture, layout: Layout, gpu: Gpu, load: Workload, given: list[CostInput], measured: Measured
) -> CostLedger:
    physics = Physics(model, layout, gpu)
    batch = load.get("batch") or 1
    tokens = load.get("decode_tokens") or batch
    decode = [
        physics.weight_traffic(tokens),
        physics.decode_compute(tokens),
        physics.kv_traffic(batch, load.get("context")),
        physics.collectives(tokens),
        Term(name="host_gaps"),
    ]
    step = combined("step", decode)
    sections = [Section(name="decode_step", terms=decode, total=step)]
    if prefilled := load.get("prefill_tokens"):
        prefill = _prefill(physics, prefilled, load.get("prefill_prompt") or prefilled)
        sections.append(Section(name="prefill_step", terms=prefill, total=combined("step", prefill)))

    first_token = Term(name="first_token")
    if prompt := load.get("prompt"):
        first_token = scaled("first_token", combined("", _prefill(physics, prompt, prompt)), layout.pp)
        if layout.copy_gpus > layout.attention_tp:  # idle groups and stages can help with one prompt
            first_token = first_token.model_copy(update={"floor_ns": None})
    each_token = scaled("each_token", step, layout.pp / (load.get("tokens_per_step") or 1))
    if load.speculates and not load.get("tokens_per_step"):
        each_token = Term(name="each_token")
    sections.append(Section(name="user_latency", terms=[first_token, each_token]))
    sections.append(Section(name="start_up", terms=[physics.model_loading()]))

    sections = [_beside(section, measured.get(section.name, {})) for section in sections]
    return CostLedger(
        hardware=gpu.name,
        hardware_source=gpu.source,
        inputs=[*given, *load.inputs.values()],
        ceilings=list(physics.ceilings.values()),
        sections=sections,
        notes=[*_contradictions(sections), *_limits(model, layout, gpu, load)],
    )


def model_inputs(model: Architecture, layout: Layout, source: str) -> list[CostInput]:
    trust: Trust = (
        "low" if model.linear_layers else "high" if model.weight_precision == model.precision else "medium"
    )
    sizes = {
        "weights": (model.weight_bytes(layout), f"{model.weight_precision} weights"),
        "kv_per_token": (model.kv_bytes(1, layout), f"{model.kv_precision} cache"),
    }
    return [
        CostInput(
            name=name, value=round(size), unit="bytes", source=f"{source}: {kind}, a GPU", confidence=trust
        )
        for name, (size, kind) in sizes.items()
    ]


def layout_input(layout: Layout, source: str, confidence: Trust) -> CostInput:
    widths = {name: width for name, width in vars(layout).items() if width > 1 and name != "attention_tp"}
    shown = ", ".join(f"{name.replace('_', ' ')} {width}" for name, width in widths.items())
    return CostInput(name="layout", value=shown or "one GPU", unit=None, source=source, confidence=confidence)


def _prefill(physics: Physics, tokens: float, prompt: float) -> list[Term]:
    return [
        physics.prefill_compute(tokens, prompt),
        physics.weight_traffic(tokens, overlaps="prefill_compute"),
        physics.collectives(tokens),
        Term(name="host_gaps"),
    ]


def _beside(section: Section, readings: Mapping[str, Reading]) -> Section:
    def measured(term: Term) -> Term:
        return term.model_copy(update={"measured_ns": readings.get(term.name)})

    terms = [*section.terms, *(Term(name=name) for name in _ONLY_MEASURED if name in readings)]
    total = section.total and measured(section.total)
    return Section(name=section.name, terms=list(map(measured, terms)), total=total)


def _contradictions(sections: list[Section]) -> Iterator[str]:
    """Only wholes are held to their floors: where kernels overlap, a part may be given less than it took."""
    wholes = [
        f"{section.name if section.total else term.name}".replace("_", " ")
        for section in sections
        for term in ([section.total] if section.total else section.terms)
        if term.measured_ns and term.measured_ns.value < (term.floor_ns or 0)
    ]
    if wholes:
        yield (
            f"Measured below the floor: {', '.join(wholes)}. So an input is wrong, and so are the estimates. "
            "Check the config, the GPU and the layout, and whether a prefix cache or speculation helped."
        )


def _limits(model: Architecture, layout: Layout, gpu: Gpu, load: Workload) -> Iterator[str]:
    if load.get("context") is None:
        yield "The context length is not known, so the step's floor and estimate leave out KV traffic."
    if model.experts:
        yield "The estimate assumes even routing. The floor assumes that all tokens pick the same experts."
    if model.linear_layers:
        yield "Linear-attention layers are sized as attention layers, and their state is not counted."
    if load.speculates:
        yield "The drafter's passes are in the measurements, and not in the estimates."
    if layout.stage_gpus > 1 and not gpu.link_gb_per_s:
        yield f"`gpu.{gpu.key}` has no `link_gb_per_s`, so the estimates leave out collectives."
    elif layout.stage_gpus > _GPUS_IN_A_MACHINE:
        yield "Collectives are priced at the GPU's own links. A network between machines is slower."
