"""Says why a server failed, from the end of its log."""

import re
import signal
from pathlib import Path

from horus_rules.engines.failures import known_cause
from horus_rules.masking import Masker

_LINES_SHOWN, _LINE_WIDTH, _BYTES_SEARCHED = 20, 300, 256 * 1024
_EXCEPTION = re.compile(r"\b\w*(?:Error|Exception): .+")


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    hint = " (the system sends it when memory runs out)" if -status == signal.SIGKILL else ""
    return f"was ended by signal {-status}{hint}"


def explain(log: Path, masker: Masker) -> str:
    """The likely cause and the log's last lines, to follow a sentence that says what happened."""
    text = masker.text(_end_of(log))
    lines = [line[:_LINE_WIDTH] for line in text.splitlines() if line.strip()]
    if not lines:
        return ""
    trouble = _without_warnings(text)
    # An engine's last exception only says that a worker failed; the first says why.
    exception = _EXCEPTION.search(trouble)
    cause = known_cause(trouble) or (exception and exception[0][:_LINE_WIDTH].rstrip("."))
    likely = f"\nLikely cause: {cause}." if cause else ""
    return f"{likely}\nThe end of its log:\n" + "\n".join(f"  {line}" for line in lines[-_LINES_SHOWN:])


def _without_warnings(text: str) -> str:
    """Both engines warn of optional imports that failed, which is no cause of anything."""
    return "\n".join(line for line in text.splitlines() if not re.search("WARNING|Ignore import error", line))


def _end_of(log: Path) -> str:
    if not log.exists():
        return ""
    with log.open("rb") as file:
        if log.stat().st_size > _BYTES_SEARCHED:
            file.seek(-_BYTES_SEARCHED, 2)
            file.readline()  # half a line could hold a secret without its name
        return file.read().decode(errors="replace")
