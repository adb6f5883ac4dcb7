"""Units: how they are written in rules and options, and how quantities are shown."""

import re
from decimal import Decimal

from horus_rules.errors import HorusError

US = 1_000
MS = 1_000_000
SECOND = 1_000_000_000

NANOSECONDS = {"ns": 1, "us": US, "µs": US, "μs": US, "ms": MS, "s": SECOND, "min": 60 * SECOND}
BYTES = {"B": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("KMGT", start=1)
    for suffix, base in (("B", 1000), ("iB", 1024))
}

_QUANTITY = re.compile(r"\s*((?:\d[\d_]*+\.?\d*+|\.\d++)(?:[eE][-+]?\d{1,3})?)\s*+(\D*?)\s*", re.ASCII)


def split_quantity(text: str) -> tuple[Decimal, str] | None:
    """`1.5ms` as (1.5, "ms"). Decimal, so that a duration is exact to the nanosecond."""
    match = _QUANTITY.fullmatch(text)
    return (Decimal(match[1].replace("_", "")), match[2]) if match else None


def parse_duration(text: str) -> int:
    match split_quantity(text):
        case (amount, unit) if unit in NANOSECONDS:
            return round(amount * NANOSECONDS[unit])
        case (amount, "") if amount == 0:
            return 0
    raise HorusError(f"`{text}` is not a duration. Write a number with ns, us, ms, s or min, such as 250ms.")


def parse_bytes(text: str) -> int:
    match split_quantity(text):
        case (amount, unit) if unit in BYTES:
            return round(amount * BYTES[unit])
    raise HorusError(f"`{text}` is not a size. Write a number with MB, MiB, GB or GiB, such as 4GiB.")


def parse_share(text: str) -> float:
    """`5%` or `0.05`. A bare 5 or 1 is refused, since it may or may not mean per cent."""
    match split_quantity(text):
        case (amount, "%") if amount <= 100:
            return float(amount / 100)
        case (amount, "") if amount < 1:
            return float(amount)
    raise HorusError(f"`{text}` is not a share. Write a percentage up to 100%, such as 5%.")


def format_number(value: float) -> str:
    """Three significant figures, or all the whole ones."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds, {"s": SECOND, "ms": MS, "us": US}, "ns")


def format_wait(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def format_moment(nanoseconds: int) -> str:
    """To the microsecond, and as `--window` takes it."""
    unit = "ms" if abs(nanoseconds) < 10 * SECOND else "s"
    return f"{round(nanoseconds, -3) / NANOSECONDS[unit]:.6f}".rstrip("0").rstrip(".") + unit


def format_bytes(count: float) -> str:
    return _scaled(count, {unit: BYTES[unit] for unit in ("TiB", "GiB", "MiB", "KiB")}, "B")


def format_share(share: float) -> str:
    percent = share * 100
    if 0 < percent < 0.05:
        return "<0.1%"
    # Never round up to 100%: "all" and "nearly all" are different findings.
    if 99.5 <= percent < 100:
        return f"{min(percent, 99.9):.1f}%"
    return f"{percent:.1f}%" if 0 < abs(percent) < 9.95 else f"{percent:.0f}%"


def format_value(value: object, unit: str | None) -> str:
    """Any value that an expression can give, for people."""
    if value is None:
        return "unknown"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return ", ".join(format_value(item, unit) for item in value) or "none"
    if not isinstance(value, int | float):
        return str(value)
    match unit:
        case "ns":
            return format_duration(value)
        case "bytes":
            return format_bytes(value)
        case "share":
            return format_share(value)
        case "bytes/ns":
            return f"{format_number(value)} GB/s"
        case "bytes/s":
            return f"{format_number(value / 1e9)} GB/s"
        case "1/ns":
            return _scaled(value * SECOND, {"T": 10**12, "G": 10**9}, "").rstrip() + "/s"
        case None | "count" | "number":
            return f"{value:,}" if isinstance(value, int) else format_number(value)
    return f"{format_number(value)} {unit}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _scaled(value: float, sizes: dict[str, int], smallest: str) -> str:
    for unit, size in sizes.items():
        if abs(value) >= size * 0.9995:
            return f"{format_number(value / size)} {unit}"
    return f"{format_number(value)} {smallest}"
