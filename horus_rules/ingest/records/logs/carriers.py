"""Takes a log's lines out of what carried them: Docker, Kubernetes or journald."""

import json
import re
from collections.abc import Iterable, Iterator

from horus_rules import limits
from horus_rules.ingest.records.text import decodable, plain

_MOMENT = r"\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:?\d\d)"
# A node's own file. `P` marks a part: lines are split at 16 KiB, and an engine's settings are longer.
_CONTAINER = re.compile(rf"{_MOMENT} (stdout|stderr) ([FP])(?: |$)")
_PREFIX = re.compile(
    r"(?:\[pod/[^\] ]{1,400}\] |[\w.-]{1,200}[-_]\d+ +\| )?"  # kubectl's --prefix, and Compose
    rf"(?:(?:{_MOMENT}|[A-Z][a-z]{{2}} [ \d]\d [\d:.]{{8,15}}) \S+ [^\s\[]+\[\d+\]: ?"  # journald and syslog
    rf"|{_MOMENT} )?"  # --timestamps
)


def is_record(text: str) -> bool:
    """Whether it opens with a line of Docker's own file, or of `journalctl -o json`."""
    return text.startswith('{"log":"') or (text.startswith("{") and '"__CURSOR"' in text[:100_000])


def carried_lines(blocks: Iterable[str]) -> Iterator[str]:
    """All but the web server's, which are most of a log and say nothing."""
    begun: dict[str, str] = {}  # by stream
    for block in blocks:
        for text in block.replace("\0", "\n").split("\n"):  # NULs stand where a crash lost some of it
            if not text or ' HTTP/1.1" ' in text or ' HTTP/1.1\\" ' in text:
                continue
            if text[0] in "{2" and (part := _part(text)):
                stream, text, goes_on = part
                text = (begun.pop(stream, "") + text)[: limits.LOG_MESSAGE]
                if goes_on:
                    begun[stream] = text
                else:
                    yield from filter(None, plain(text).split("\n"))
            else:
                yield text[: limits.LOG_MESSAGE]


def without_prefix(text: str) -> str:
    return _PREFIX.sub("", text, count=1)


def _part(text: str) -> tuple[str, str, bool] | None:
    """Its stream, its text, and whether the line goes on in a later part."""
    if found := _CONTAINER.match(text):
        return found[1], text[found.end() :], found[2] == "P"
    if not is_record(text):
        return None
    try:
        match json.loads(decodable(text)):
            case {"log": str(message), **rest}:
                return str(rest.get("stream")), message, not message.endswith("\n")
            case {"MESSAGE": str(message) | list(message), **rest}:  # bytes, if it has colours
                message = message if isinstance(message, str) else bytes(message).decode(errors="replace")
                goes_on = rest.get("_LINE_BREAK") == "line-max" or rest.get("CONTAINER_PARTIAL_MESSAGE")
                return "journal", message, bool(goes_on)
    except (ValueError, TypeError, RecursionError):
        pass
    return "damaged", "", False
