"""The cost ledger as blocks: floors, estimates and measurements in columns of their own."""

from collections.abc import Iterator

from horus_rules.diagnose.costs.report import Ceiling, CostInput, CostLedger, Section, Term, Throughput
from horus_rules.render.layout import Block, Bullets, Grid, Heading, Labelled, Paragraph, Row
from horus_rules.units import format_bytes, format_duration, format_number, format_share, format_value

_WORDS = {
    "kv_traffic": "KV traffic",
    "kv_per_token": "KV a token",
    "host_gaps": "launch and host gaps",
    "each_token": "each token after",
    "start_up": "start-up",
}
_KEY = (
    "Work is for one GPU. A floor is its time at the published peak, and an estimate at the assumed share of "
    "that. Of two terms that overlap the larger counts; the rest add."
)


def cost_blocks(ledger: CostLedger, verbose: bool) -> Iterator[Block]:
    measured = any(map(_has_measurement, ledger.sections))
    yield Heading("Costs", f"Estimated for {ledger.hardware}" + "; nothing was measured" * (not measured))
    times = ("floor", "estimate", "measured")[: 2 + measured]
    shown = [each for each in ledger.sections if verbose or not measured or _has_measurement(each)]
    rows = [row for section in shown for row in _rows(section, len(times))]
    yield Grid(("", "work", *times, ""), rows, f"<>{'>' * len(times)}<")
    yield Paragraph(_KEY)
    if not verbose:
        yield Paragraph("; ".join(map(_briefly, ledger.inputs)) + ". --verbose gives the sources.", "From")
    if ledger.notes:
        yield Bullets("!", ledger.notes)
    if ledger.throughput:
        yield Heading("Throughput", "Estimated with no host gaps, small kernels or queue")
        yield Labelled(list(_throughput(ledger.throughput)))
    if verbose:
        yield from _sources(ledger)


def _rows(section: Section, times: int) -> Iterator[list[str]]:
    yield [_words(section.name).capitalize(), *_cells(section.total, times)]
    for term in section.terms:
        if term.estimate_ns != 0 or (term.measured_ns and term.measured_ns.value):
            yield [f"  {_words(term.name)}", *_cells(term, times)]


def _cells(term: Term | None, times: int) -> list[str]:
    if term is None:
        return [""] * (times + 2)
    reading = term.measured_ns
    values = [term.floor_ns, term.estimate_ns, reading.value if reading else None][:times]
    remarks = [f"overlaps {_words(term.overlaps)}"] if term.overlaps else []
    remarks += ["inferred"] if reading and reading.basis == "inferred" else []
    return [_amount(term), *("-" if v is None else format_duration(v) for v in values), ", ".join(remarks)]


def _sources(ledger: CostLedger) -> Iterator[Block]:
    yield Heading("Inputs to the estimates")
    rows = [
        (_words(each.name), format_value(each.value, each.unit), each.confidence, each.source)
        for each in ledger.inputs
    ]
    yield Grid(("", "value", "confidence", "source"), rows, "<><<")
    readings = [
        (_words(section.name if term is section.total else term.name), term.measured_ns.source)
        for section in ledger.sections
        for term in _terms(section)
        if term.measured_ns
    ]
    if readings:
        yield Heading("What was measured")
        yield Labelled(readings)
    yield Heading("Ceilings", f"Peaks from: {ledger.hardware_source}")
    yield Labelled([(each.key, _ceiling(each)) for each in ledger.ceilings])


def _ceiling(ceiling: Ceiling) -> str:
    value = f"{format_number(ceiling.value)} {ceiling.unit}"
    if ceiling.efficiency is None:
        return f"{value}, assumed"
    return f"{value}, of which {format_share(ceiling.efficiency)} is assumed ({ceiling.efficiency_key})"


def _throughput(rates: Throughput) -> Iterator[Row]:
    decoding, most = format_number(rates.decode_estimate), format_number(rates.decode_ceiling)
    yield "Decoding", f"about {decoding} output tokens/s a GPU, and at most {most}"
    yield "With prefill", f"about {format_number(rates.with_prefill_estimate)} output tokens/s a GPU"
    yield "Room for", f"at most {rates.most_requests:,} such requests, were all free memory KV cache"


def _has_measurement(section: Section) -> bool:
    return any(term.measured_ns for term in _terms(section))


def _terms(section: Section) -> list[Term]:
    return [*([section.total] if section.total else []), *section.terms]


def _amount(term: Term) -> str:
    if not term.amount:
        return ""
    if term.unit == "bytes":
        return format_bytes(term.amount)
    prefix, size = ("T", 1e12) if term.amount >= 1e12 else ("G", 1e9)
    return f"{format_number(term.amount / size)} {prefix}FLOP"


def _briefly(given: CostInput) -> str:
    value = format_value(given.value, given.unit if given.unit == "bytes" else None)
    return f"{_words(given.name)} {value}" + " (low confidence)" * (given.confidence == "low")


def _words(name: str) -> str:
    return _WORDS.get(name, name.replace("_", " "))
