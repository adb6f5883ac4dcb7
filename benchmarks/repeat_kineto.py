"""Makes a large Kineto JSON file by repeating a real trace along the time axis."""

import gzip
import json
from pathlib import Path
from typing import Any

Event = dict[str, Any]

COPIES = 10
ID_STRIDE = 1_000_000  # above every id in the source
ID_ARGUMENTS = ("correlation", "External id", "Ev Idx", "Python id", "Python parent id")


def as_captured(source: Path, target: Path) -> int:
    """Only unpacks it. Returns the number of kernels."""
    target.write_bytes(content := gzip.decompress(source.read_bytes()))
    return sum(event.get("cat") == "kernel" for event in json.loads(content)["traceEvents"])


def whole_trace(source: Path, target: Path) -> int:
    """Returns the number of kernels."""
    header = json.loads(gzip.decompress(source.read_bytes()))
    events: list[Event] = header.pop("traceEvents")
    activity = [event for event in events if not _describes_file(event)]
    start = min(event["ts"] for event in activity)
    period = round(max(event["ts"] + event.get("dur", 0) for event in activity) - start) + 1
    once = [_stretched(event, (COPIES - 1) * period) for event in events if _describes_file(event)]
    with target.open("w") as file:
        file.write(json.dumps(header).removesuffix("}") + ', "traceEvents": [\n')
        for copy in range(COPIES):
            file.writelines(json.dumps(_shifted(event, copy, period)) + ",\n" for event in activity)
        file.write(",\n".join(map(json.dumps, once)) + "\n]}\n")
    return COPIES * sum(event.get("cat") == "kernel" for event in activity)


def _describes_file(event: Event) -> bool:
    return event["ph"] in ("M", "i") or event.get("cat") == "Trace"


def _stretched(event: Event, added: int) -> Event:
    """The profiler's own span and end mark must cover every copy."""
    if event.get("cat") == "Trace":
        return event | {"dur": event["dur"] + added}
    if event["name"] == "Record Window End":
        return event | {"ts": event["ts"] + added}
    return event


def _shifted(event: Event, copy: int, period: int) -> Event:
    event = event | {"ts": round(event["ts"] + copy * period, 3)}
    if "id" in event:
        event["id"] += copy * ID_STRIDE
    if args := event.get("args"):
        event["args"] = args | {key: args[key] + copy * ID_STRIDE for key in ID_ARGUMENTS if args.get(key)}
    return event
