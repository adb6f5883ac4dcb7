"""Means and percentiles from a histogram's counters, named as `series.HISTOGRAMS` names them."""

import math
from collections.abc import Mapping


def mean(counts: Mapping[str, float], name: str, scale: float = 1) -> float | None:
    total, count = counts.get(f"{name}_sum"), counts.get(f"{name}_count")
    return total / count * scale if total is not None and count else None


def percentile(counts: Mapping[str, float], name: str, share: float, scale: float = 1) -> float | None:
    """Interpolated within its bucket, as Prometheus does. Beyond the last edge, it is that edge."""
    buckets = sorted((float(edge), count) for edge, count in labelled(counts, f"{name}_bucket").items())
    if not buckets or buckets[-1][0] != math.inf or not (wanted := share * buckets[-1][1]):
        return None
    low = below = 0.0
    for edge, count in buckets[:-1]:
        if count >= wanted:
            return (low + (edge - low) * (wanted - below) / (count - below)) * scale
        low, below = edge, count
    return low * scale or None


def labelled(counts: Mapping[str, float], name: str) -> dict[str, float]:
    """The counters `name:LABEL`, by label."""
    return {key.partition(":")[2]: count for key, count in counts.items() if key.startswith(f"{name}:")}
