"""The first lines of the text report: how fast the deployment is, and with what cache."""

from collections.abc import Iterator

from horus_rules.diagnose.costs.report import Cache, Headline, Reading
from horus_rules.units import counted, format_duration, format_number, format_share

_ALL_AT_ONCE = "Add a benchmark's results and a whole log under load, or use `horus-rules capture`."


def headline_rows(headline: Headline, verbose: bool) -> Iterator[tuple[str, str]]:
    steady, whole = headline.steady_tokens_per_s, headline.whole_run_tokens_per_s
    speed, first = headline.user_tokens_per_s, headline.first_token_ns
    gpus = headline.gpus

    def shown(text: str, reading: Reading) -> str:
        """What is inferred always says from what."""
        return f"{text} (from {reading.source})" if verbose or reading.basis == "inferred" else text

    rates = [
        shown(f"{format_number(reading.value / (gpus or 1))} {words}", reading)
        for reading, words in ((steady, "steady"), (whole, "over the whole run"))
        if reading
    ]
    if rates:
        yield (
            "Tokens/s a GPU" if gpus else "Tokens/s",
            ", ".join(rates) + (f", on {counted(gpus, 'GPU')}" if gpus and gpus > 1 else ""),
        )
    for_a_user = [
        shown(f"{format_number(speed.value)} tokens/s", speed) if speed else "",
        shown(f"{format_duration(first.value)} to the first token", first) if first else "",
    ]
    if any(for_a_user):
        yield "For a user", ", ".join(filter(None, for_a_user))
    if cache := _cache(headline.cache):
        yield "KV cache", cache
    if verbose:
        yield from (("Not measured", f"{each.missing}. {each.how}") for each in headline.missing)
    elif headline.missing:
        ways = {each.how for each in headline.missing}
        how = ways.pop() if len(ways) == 1 else _ALL_AT_ONCE
        yield "Not measured", f"{', '.join(each.missing for each in headline.missing)}. {how}"


def _cache(cache: Cache) -> str:
    parts = [
        cache.tokens and f"{cache.tokens:,} tokens",
        cache.precision,
        cache.block_size and f"blocks of {cache.block_size:,}",
        cache.prefix_caching is not None and f"prefix caching {'on' if cache.prefix_caching else 'off'}",
        cache.prefix_hit_rate is not None and f"{format_share(cache.prefix_hit_rate)} prefix hits",
    ]
    return ", ".join(str(part) for part in parts if part)
