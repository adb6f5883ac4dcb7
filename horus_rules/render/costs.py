"""The cost ledger as text: floors, estimates and measurements in columns of their own."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from horus_rules.diagnose.costs.report import CostInput, CostLedger, Section, Term, Throughput
from horus_rules.render.layout import heading, labelled
from horus_rules.render.terminal import inert
from horus_rules.units import format_bytes, format_duration, format_number, format_share, format_value

_WORDS = {
    "kv_traffic": "KV traffic",
    "kv_per_token": "KV a token",
    "host_gaps": "launch and host gaps",
    "each_token": "each token after",
    "start_up": "start-up",
}
_KEY = (
    "A floor is the time at the published peak, and an estimate at the assumed share of it. Of terms that "
    "overlap the larger counts, and the rest add. Work is for one GPU."
)


def cost_ledger(ledger: CostLedger, verbose: bool) -> Iterator[RenderableType]:
    """Without `verbose`, the inputs and ceilings are one line each."""
    measured = any(term.measured_ns for section in ledger.sections for term in _terms(section))
    yield heading(
        "Costs", inert(f"Estimated for {ledger.hardware}" + "; nothing was measured" * (not measured))
    )
    yield _table(ledger, measured)
    yield Text(_KEY, "dim")
    if ledger.throughput:
        yield heading("Throughput", "Estimated, with no host gaps, queueing or small kernels")
        yield labelled(_throughput(ledger.throughput))
    if verbose:
        yield from _in_full(ledger)
    else:
        inputs = (
            f"{_words(i.name)} {_value(i)}" + " (low confidence)" * (i.confidence == "low")
            for i in ledger.inputs
        )
        yield labelled([("From", "; ".join(inputs) + ". --verbose gives sources and ceilings.")])
    if ledger.notes:
        yield labelled((("!", note) for note in ledger.notes), "yellow")


def _table(ledger: CostLedger, measured: bool) -> Table:
    table = Table(box=None, padding=(0, 1), pad_edge=False, header_style="dim")
    table.add_column("")
    for title in ("work", "floor", "estimate", *["measured"] * measured):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("", style="dim")
    for section in ledger.sections:
        title = Text(_words(section.name).capitalize(), "bold")
        table.add_row(title, *(_cells(section.total, measured) if section.total else ()))
        for term in section.terms:
            if term.estimate_ns != 0 or (term.measured_ns and term.measured_ns.value):
                table.add_row(f"  {_words(term.name)}", *_cells(term, measured))
    return table


def _cells(term: Term, measured: bool) -> list[str]:
    reading = term.measured_ns
    times = [term.floor_ns, term.estimate_ns, *[reading.value if reading else None] * measured]
    remarks = [
        term.overlaps and f"overlaps {_words(term.overlaps)}",
        reading and reading.basis == "inferred" and "inferred",
    ]
    return [
        _amount(term),
        *("-" if time is None else format_duration(time) for time in times),
        ", ".join(str(remark) for remark in remarks if remark),
    ]


def _in_full(ledger: CostLedger) -> Iterator[RenderableType]:
    yield heading("Inputs")
    yield labelled(
        (_words(each.name), f"{_value(each)}, {each.confidence} confidence: {each.source}")
        for each in ledger.inputs
    )
    readings = [
        (_words(section.name if term is section.total else term.name), term.measured_ns.source)
        for section in ledger.sections
        for term in _terms(section)
        if term.measured_ns
    ]
    if readings:
        yield heading("Measurements")
        yield labelled(readings)
    yield heading("Ceilings", inert(f"Peaks: {ledger.hardware_source}"))
    yield labelled(
        (
            inert(each.key),
            f"{format_number(each.value)} {each.unit}, "
            + (
                f"{format_share(each.efficiency)} assumed ({each.efficiency_key})"
                if each.efficiency
                else "assumed"
            ),
        )
        for each in ledger.ceilings
    )


def _throughput(rates: Throughput) -> Iterator[tuple[str, str]]:
    decoding, most = format_number(rates.decode_estimate), format_number(rates.decode_ceiling)
    yield "Decoding", f"about {decoding} output tokens/s a GPU, and at most {most}"
    yield "With prefill", f"about {format_number(rates.with_prefill_estimate)} output tokens/s a GPU"
    yield "Room for", f"at most {rates.most_requests:,} such requests, were all free memory KV cache"


def _terms(section: Section) -> list[Term]:
    return [*([section.total] if section.total else []), *section.terms]


def _amount(term: Term) -> str:
    if not term.amount:
        return ""
    if term.unit == "bytes":
        return format_bytes(term.amount)
    prefix, size = ("T", 1e12) if term.amount >= 1e12 else ("G", 1e9)
    return f"{format_number(term.amount / size)} {prefix}FLOP"


def _value(given: CostInput) -> str:
    return format_value(given.value, given.unit)


def _words(name: str) -> str:
    return _WORDS.get(name, name.replace("_", " "))
