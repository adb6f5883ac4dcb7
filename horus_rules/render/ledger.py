"""Groups the ledger's buckets, and draws them as a bar. Each group has a glyph, to read without colour."""

from dataclasses import dataclass
from itertools import accumulate

from rich.text import Text

from horus_rules.diagnose.measures import Device
from horus_rules.units import format_share


@dataclass(frozen=True)
class Group:
    key: str  # its class in the HTML page
    name: str
    glyph: str
    ascii: str
    style: str


_MATMUL = Group("matmul", "matmul", "█", "#", "green")
_KERNELS = Group("kernels", "other kernels", "▓", "=", "cyan")
_REPLAY = Group("replay", "opaque replays", "▚", "R", "blue")
_COMM = Group("comm", "collectives", "▒", "x", "magenta")
_COPY = Group("copy", "copies", "▞", "c", "yellow")
_IDLE = Group("idle", "idle", "░", ".", "red")
_NO_LOSS = Group("no-loss", "idle, no loss", "·", "_", "dim")
GROUPS = (_MATMUL, _KERNELS, _REPLAY, _COMM, _COPY, _IDLE, _NO_LOSS)
_NAMED = {
    **dict.fromkeys(("gemm", "moe"), _MATMUL),
    **dict.fromkeys(("idle.no_requests", "idle.cut", "idle.profiler", "idle.setup"), _NO_LOSS),
    "replay": _REPLAY,
    "comm": _COMM,
    "copy": _COPY,
}
_WORTH_NAMING = 0.005


def group_of(bucket: str) -> Group:
    return _NAMED.get(bucket, _IDLE if bucket.startswith("idle.") else _KERNELS)


def times_by_group(device: Device) -> list[int]:
    return [sum(t for bucket, t in device.ledger_ns.items() if group_of(bucket) is group) for group in GROUPS]


def bar(device: Device, width: int, ascii_only: bool) -> Text:
    edges = [round(width * t / max(device.focus.window_ns, 1)) for t in accumulate(times_by_group(device))]
    cells = (end - start for start, end in zip([0, *edges], edges, strict=False))
    return Text.assemble(
        *(((g.ascii if ascii_only else g.glyph) * n, g.style) for g, n in zip(GROUPS, cells, strict=True))
    )


def shares(devices: list[Device]) -> list[tuple[Group, str, str]]:
    """For each group: its share, and its larger buckets, over all the devices."""
    window = max(sum(device.focus.window_ns for device in devices), 1)
    by_bucket: dict[str, float] = {}
    for device in devices:
        for bucket, time in device.ledger_ns.items():
            by_bucket[bucket] = by_bucket.get(bucket, 0) + time / window
    rows = []
    for group in GROUPS:
        if own := sorted(((s, b) for b, s in by_bucket.items() if group_of(b) is group), reverse=True):
            named = (f"{b.removeprefix('idle.')} {format_share(s)}" for s, b in own if s >= _WORTH_NAMING)
            detail = "" if group in (_REPLAY, _COMM, _COPY) else ", ".join(named)
            rows.append((group, format_share(round(sum(share for share, _ in own), 12)), detail))
    return rows


def legend(devices: list[Device], ascii_only: bool) -> list[tuple[Text, str, str]]:
    return [
        (Text.assemble((g.ascii if ascii_only else g.glyph, g.style), f" {g.name}"), share, detail)
        for g, share, detail in shares(devices)
    ]
