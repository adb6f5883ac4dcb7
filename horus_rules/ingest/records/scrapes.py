"""Turns successive scrapes of one server into totals for the stretch between them, and samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from horus_rules.ingest.facts import Facts, Sample
from horus_rules.ingest.records.figures import from_counters, hit_rate, ratio
from horus_rules.ingest.records.series import Scrape, added
from horus_rules.units import SECOND, counted


def facts_from_scrapes(scrapes: Sequence[Scrape]) -> Facts:
    """They are in order. One scrape alone gives the counts since the server started."""
    if not scrapes:
        return Facts()
    first = scrapes[0]
    warnings = list(dict.fromkeys(warning for scrape in scrapes for warning in scrape.facts.warnings))
    facts = replace(scrapes[-1].facts, samples=_samples(first, {}, None), warnings=warnings)
    gains: list[Mapping[str, float]] = []
    before, resets = first, 0
    for previous, after in pairwise(scrapes):
        reset = was_reset(before, after)
        gain = after.counters if reset else _difference(before, after)
        # After a scrape that lacked a counter, its gain covers more than this interval.
        timed = None not in (before.time, after.time) and not reset and before.counters == previous.counters
        seconds = ((after.time or 0) - (before.time or 0)) / SECOND if timed else None
        facts.samples += _samples(after, gain, seconds)
        gains += gain.values()
        resets += reset
        before = after if reset else _carried(before, after)
    facts.figures = from_counters(added(gains if len(scrapes) > 1 else first.counters.values()))
    if resets:
        facts.warnings.append(
            f"The server's counters were reset {counted(resets, 'time')}, as a restart does. "
            "What it did between a reset and the scrape before is not counted."
        )
    return facts


def was_reset(before: Scrape, after: Scrape) -> bool:
    if before.started and after.started and abs(before.started - after.started) > 1:
        return True
    # Seconds are added up over labels, which can round down.
    return any(gain < -1e-6 for gains in _difference(before, after).values() for gain in gains.values())


def _carried(before: Scrape, after: Scrape) -> Scrape:
    """A counter that one scrape lacks keeps its last value, so that it is not counted again."""
    replicas = before.counters | after.counters
    return replace(
        after, counters={r: before.counters.get(r, {}) | after.counters.get(r, {}) for r in replicas}
    )


def _difference(before: Scrape, after: Scrape) -> dict[int, dict[str, float]]:
    # SGLang exports a counter only once it has counted something. Elsewhere a missing one is unknown.
    from_zero = after.facts.engine == "sglang"
    return {
        replica: {
            name: n - earlier.get(name, 0) for name, n in counts.items() if name in earlier or from_zero
        }
        for replica, counts in after.counters.items()
        for earlier in [before.counters.get(replica, {})]
    }


def _samples(scrape: Scrape, gains: Mapping[int, Mapping[str, float]], seconds: float | None) -> list[Sample]:
    samples = []
    for replica, levels in sorted(scrape.gauges.items()):
        if scrape.time is None and not (levels.get("running") or levels.get("waiting")):
            continue  # taken before or after the load, so its zeros say nothing about it
        gain = gains.get(replica, {}) if seconds else {}
        if scrape.facts.engine == "sglang" and len(scrape.gauges) > 1:
            # Its other counters are of the whole server.
            gain = {name: n for name, n in gain.items() if name.startswith(("stepped", "preemptions"))}
        stepped = any(name.startswith("stepped") for name in gain)
        prompt, generated = (
            ("stepped_prefill", "stepped_decode") if stepped else ("prompt_tokens", "generated_tokens")
        )
        accepted = ratio(gain.get("accepted_tokens"), gain.get("drafts"))
        samples.append(
            Sample(
                scrape.time,
                replica,
                running=_whole(levels.get("running")),
                waiting=_whole(levels.get("waiting")),
                kv_usage=levels.get("kv_usage"),
                state_usage=levels.get("state_usage") or None,  # it is 0 for any other model
                prompt_rate=ratio(gain.get(prompt), seconds),
                generation_rate=ratio(gain.get(generated), seconds),
                prefix_hit_rate=hit_rate(gain),
                preemptions=_whole(gain.get("preemptions")),
                acceptance_length=(levels.get("acceptance_length") or None)
                if accepted is None
                else 1 + accepted,
            )
        )
    return samples


def _whole(value: float | None) -> int | None:
    return None if value is None else round(value)
