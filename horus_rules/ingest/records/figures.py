"""Makes figures. One that a file does not state is left out, and is never zero."""

import math
from collections.abc import Mapping, Sequence

from horus_rules.graph.figures import FIGURES, LATENCIES
from horus_rules.ingest.facts import Figure
from horus_rules.ingest.records.histograms import labelled, mean, percentile
from horus_rules.units import SECOND


def stated(label: str = "", /, **values: float | None) -> list[Figure]:
    """The figures that have a value."""
    return [
        Figure(name, round(value) if unit in ("count", "ns") else value, unit, label)
        for name, value in values.items()
        if value is not None and math.isfinite(value) and (unit := FIGURES[name].unit)
    ]


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def from_percent(percent: float) -> float:
    """Rounded, so that 99.9% compares equal to 0.999."""
    return round(percent / 100, 10)


def acceptance(drafts: float | None, accepted_at: Sequence[float]) -> list[Figure]:
    return [
        figure
        for position, accepted in enumerate(accepted_at, start=1)
        for figure in stated(str(position), acceptance=ratio(accepted, drafts))
    ]


def from_counters(counts: Mapping[str, float]) -> list[Figure]:
    """The figures that follow from an engine's counters, named as in `series.COUNTERS`."""
    drafts, accepted = counts.get("drafts"), counts.get("accepted_tokens")
    if accepted is not None:
        gained = accepted + (drafts or 0)
    else:  # SGLang counts only drafts. Every token but a request's first comes from one.
        gained = counts.get("generated_tokens", 0) - counts.get("finished_requests", 0)
    positions = sorted((int(position), n) for position, n in labelled(counts, "accepted_at").items())
    return [
        *stated(**{name: count for name, count in counts.items() if name in FIGURES}),
        *stated(prefix_hit_rate=hit_rate(counts), acceptance_length=ratio(gained or None, drafts)),
        *acceptance(drafts, [count for _, count in positions]),
        *(figure for name in LATENCIES for figure in _latencies(counts, name)),
        *_of_sglang(counts),
    ]


def _latencies(counts: Mapping[str, float], name: str) -> list[Figure]:
    times = {
        "mean": mean(counts, name, SECOND),
        "median": percentile(counts, name, 0.5, SECOND),
        "p99": percentile(counts, name, 0.99, SECOND),
    }
    return stated(**{f"{statistic}_{name}": time for statistic, time in times.items()})


def _of_sglang(counts: Mapping[str, float]) -> list[Figure]:
    decodes = {mode: n for mode, n in labelled(counts, "passes").items() if mode.startswith("decode")}
    retracted = counts.get("retracted_input", 0) + counts.get("retracted_output", 0)
    stages = labelled(counts, "stage").items()
    return [
        *stated(
            eager_decode_share=ratio(decodes.get("decode_none", 0), sum(decodes.values())),
            retracted_tokens=retracted or None,
            expert_balance=mean(counts, "balance"),
            dp_imbalance=mean(counts, "imbalance"),
            dp_sync_wait=counts.get("sync_wait_sum", 0) * SECOND or None,
        ),
        *(figure for stage, time in stages for figure in stated(stage, stage_time=time * SECOND or None)),
    ]


def hit_rate(counts: Mapping[str, float]) -> float | None:
    # vLLM looks a waiting request up again at each step, so under load its lookups far exceed its prompts.
    if "cached_tokens" in counts and (counts["cached_tokens"] or counts.get("prefix_queries") != 0):
        return ratio(counts["cached_tokens"], counts.get("prompt_tokens"))
    return ratio(counts.get("prefix_hits"), counts.get("prefix_queries"))
