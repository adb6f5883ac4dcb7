"""Draws a device's ledger as a bar. Each group has a glyph of its own, to read without colour."""

from dataclasses import dataclass
from itertools import accumulate

from rich.text import Text

from horus_rules.diagnose.report import Device
from horus_rules.units import format_share


@dataclass(frozen=True)
class _Group:
    name: str
    glyph: str
    ascii: str
    style: str


_MATMUL = _Group("matmul", "█", "#", "green")
_KERNELS = _Group("other kernels", "▓", "=", "cyan")
_REPLAY = _Group("opaque replays", "▚", "R", "blue")
_COMM = _Group("collectives", "▒", "x", "magenta")
_COPY = _Group("copies", "▞", "c", "yellow")
_IDLE = _Group("idle", "░", ".", "red")
_NO_LOSS = _Group("idle, no loss", "·", "_", "dim")
_GROUPS = (_MATMUL, _KERNELS, _REPLAY, _COMM, _COPY, _IDLE, _NO_LOSS)
_NAMED = {
    **dict.fromkeys(("gemm", "moe"), _MATMUL),
    **dict.fromkeys(("idle.no_requests", "idle.cut", "idle.profiler", "idle.setup"), _NO_LOSS),
    "replay": _REPLAY,
    "comm": _COMM,
    "copy": _COPY,
}
_WORTH_NAMING = 0.005


def _group(bucket: str) -> _Group:
    return _NAMED.get(bucket, _IDLE if bucket.startswith("idle.") else _KERNELS)


def bar(device: Device, width: int, ascii_only: bool) -> Text:
    times = [
        sum(time for bucket, time in device.ledger_ns.items() if _group(bucket) is group) for group in _GROUPS
    ]
    edges = [round(width * time / max(device.focus.window_ns, 1)) for time in accumulate(times)]
    cells = (end - start for start, end in zip([0, *edges], edges, strict=False))
    return Text.assemble(
        *(((g.ascii if ascii_only else g.glyph) * n, g.style) for g, n in zip(_GROUPS, cells, strict=True))
    )


def legend(devices: list[Device], ascii_only: bool) -> list[tuple[Text, str, str]]:
    """For each group: its name, its share, and its larger buckets, over all the devices."""
    window = max(sum(device.focus.window_ns for device in devices), 1)
    shares: dict[str, float] = {}
    for device in devices:
        for bucket, time in device.ledger_ns.items():
            shares[bucket] = shares.get(bucket, 0) + time / window
    rows = []
    for group in _GROUPS:
        own = sorted(
            ((share, bucket) for bucket, share in shares.items() if _group(bucket) is group), reverse=True
        )
        if own:
            named = (f"{b.removeprefix('idle.')} {format_share(s)}" for s, b in own if s >= _WORTH_NAMING)
            label = Text.assemble((group.ascii if ascii_only else group.glyph, group.style), f" {group.name}")
            detail = "" if group in (_REPLAY, _COMM, _COPY) else ", ".join(named)
            rows.append((label, format_share(round(sum(share for share, _ in own), 12)), detail))
    return rows
