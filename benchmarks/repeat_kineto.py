"""Makes a large Kineto JSON file by repeating a real trace along the time axis."""

import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np

from horus_rules.graph.table import Array

Event = dict[str, Any]

ID_STRIDE = 1_000_000  # above every id in the source
ID_KEYS = ("id", "correlation", "External id", "Ev Idx", "Python id", "Python parent id")


def as_captured(source: Path, target: Path) -> int:
    """Only unpacks it. Returns the number of kernels."""
    target.write_bytes(content := gzip.decompress(source.read_bytes()))
    return sum(event.get("cat") == "kernel" for event in json.loads(content)["traceEvents"])


def whole_trace(source: Path, target: Path, copies: int = 10) -> int:
    """Returns the number of kernels."""
    header = json.loads(gzip.decompress(source.read_bytes()))
    events: list[Event] = header.pop("traceEvents")
    activity = [event for event in events if not _describes_file(event)]
    start = min(event["ts"] for event in activity)
    period = round(max(event["ts"] + event.get("dur", 0) for event in activity) - start) + 1
    once = [_stretched(event, (copies - 1) * period) for event in events if _describes_file(event)]
    template, numbers, strides = _template(activity, period)
    with target.open("w") as file:
        file.write(json.dumps(header).removesuffix("}") + ', "traceEvents": [\n')
        for copy in range(copies):
            file.write(template % tuple((numbers + copy * strides).tolist()))
        file.write(",\n".join(map(json.dumps, once)) + "\n]}\n")
    return copies * sum(event.get("cat") == "kernel" for event in activity)


def _describes_file(event: Event) -> bool:
    return event["ph"] in ("M", "i") or event.get("cat") == "Trace"


def _stretched(event: Event, added: int) -> Event:
    """The profiler's own span and end mark must cover every copy."""
    if event.get("cat") == "Trace":
        return event | {"dur": event["dur"] + added}
    if event["name"] == "Record Window End":
        return event | {"ts": event["ts"] + added}
    return event


def _template(events: list[Event], period: int) -> tuple[str, Array, Array]:
    """The events' text with a slot for each time and id, what fills it, and what each copy adds to that."""
    slots: list[tuple[float, int]] = []

    def opened(fields: Event) -> Event:
        fields = dict(fields)
        for key, value in fields.items():
            if key == "args":
                fields[key] = opened(value)
            elif key == "ts" or (key in ID_KEYS and value):
                slots.append((value, period if key == "ts" else ID_STRIDE))
                fields[key] = "<time>" if key == "ts" else "<id>"
        return fields

    text = "".join(json.dumps(opened(event)) + ",\n" for event in events).replace("%", "%%")
    numbers, strides = np.array(slots).T
    return text.replace('"<time>"', "%.3f").replace('"<id>"', "%d"), numbers, strides
