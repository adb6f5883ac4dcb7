"""Takes the secrets, and unless they are wanted the prompts, out of all that goes into a bundle."""

import json
import re
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from typing import Any, TypeVar

from pydantic import BaseModel

from horus_rules.deliver.log_lines import LEFT_OUT, READY, REQUEST, harmless_part
from horus_rules.deliver.quotes import Quotes
from horus_rules.lab.verify.records import Run
from horus_rules.masking import MASK, SECRET_SHAPES, Masker, is_secret

T = TypeVar("T", bound=BaseModel)

# The fields of our records that can quote a server or a model, and those that hold source code.
_PROSE = {"failure", "probe_failure", "stopped", "reason", "message", "remedies", "refused", "ended", "name"}
_CODE = {"old", "new", "diff", "log", "proof"}
_COMMANDS = {"words", "command", "change", "lm-eval-command", "lm_eval_command"}
_SERVERS_WORDS = re.compile(r"(?:answered HTTP \d+|It ended with): (.+)")
_KNOWN_CAUSE = re.compile(r"Likely cause: (?![\w.]*(?:Error|Exception): )|The end of its log:$")
_MODEL = re.compile(r'"model":"(?:[^"\\]|\\.)*"')
_SHORT = 12


class Scrubber:
    def __init__(self, masker: Masker, quotes: Quotes | None = None, is_private: bool = False) -> None:
        """With no `quotes`, prompts stay. `is_private` says that servers were sent the user's own."""
        self._masker, self._quotes, self._is_private = masker, quotes, is_private and bool(quotes)
        self._hidden: dict[str, str] = {}
        self._masked = cache(masker.text)  # every run repeats the same flags

    def learn_failures(self, runs: Iterable[Run]) -> None:
        """A failure quotes its server, and is itself quoted in verdicts, reasons and transcripts."""
        for run in filter(may_have_served, runs) if self._is_private else ():
            for first, *rest in (text.split("\n") for text in (run.failure, run.probe_failure) if text):
                self._hidden |= dict.fromkeys(_SERVERS_WORDS.findall(first), LEFT_OUT)
                quoted = (line.strip() for line in rest if not _KNOWN_CAUSE.match(line))
                self._hidden |= {line: kept for line in quoted if (kept := harmless_part(line)) != line}

    def record(self, record: T) -> T:
        return type(record).model_validate(self.document(record.model_dump(mode="json")))

    def document(self, value: Any, name: str = "", all_prose: bool = False) -> Any:
        """A copy of what JSON can hold."""
        if isinstance(value, dict) and all_prose:
            return {self.prose(key): self.document(item, key, True) for key, item in value.items()}
        if isinstance(value, dict):
            kinds = {"source": "new"} if name == "kernel" else {}  # elsewhere a source is an address
            return {key: self.document(item, kinds.get(key) or key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            if name in _COMMANDS:
                value = self._masker.command([*map(str, value)])
            return [self.document(item, name, all_prose) for item in value]
        if is_secret(name, str(value)):
            return MASK
        if not isinstance(value, str):
            return value
        if all_prose or name in _PROSE:
            return self.prose(value)
        return self.code(value) if name in _CODE else self._masked(value)

    def secrets(self, text: str) -> str:
        return self._masker.text(text)

    def timings(self, text: str) -> str:
        """They can be large, and after their first line the only free text is a model's name."""
        header, newline, rest = text.partition("\n")
        return self.secrets(header) + newline + _MODEL.sub(lambda found: self._masked(found[0]), rest)

    def prose(self, text: str) -> str:
        for quoted, kept in self._hidden.items():
            text = _replaced(text, quoted, kept)
        return "\n".join(map(self._line, self._masker.text(text).split("\n")))

    def code(self, text: str) -> str:
        """Masking by name would break it at each `key = ...`, as would cutting what a prompt shares."""
        for secret in self._masker.literals:
            text = text.replace(secret, MASK)
        return SECRET_SHAPES.sub(MASK, text)

    def quotes_a_prompt(self, text: str) -> bool:
        return bool(self._quotes and self._quotes.are_in(text))

    def log(self, text: str, proof: str | None = None, has_served: bool = True, foreign: bool = False) -> str:
        """A `foreign` log may be of anybody's requests."""
        lines = self._masker.text(text).split("\n")
        if has_served and (self._is_private or (foreign and self._quotes)):
            ready = next((at + 1 for at, line in enumerate(lines) if READY.search(line)), 0)
            pattern = re.compile(proof) if proof else None
            lines[ready:] = (harmless_part(line, pattern) for line in lines[ready:])
        runs = groupby(map(self._line, lines))
        return "\n".join(kept for line, same in runs for kept in ([line] if line == LEFT_OUT else same))

    def _line(self, line: str) -> str:
        return LEFT_OUT if self._quotes and (REQUEST.search(line) or self._quotes.are_in(line)) else line


def may_have_served(run: Run) -> bool:
    """A server that failed before it was ready got no request, and its log says why it failed."""
    return bool(run.served) or run.status != "failed" or run.kind == "profiled"


def _replaced(text: str, quoted: str, kept: str) -> str:
    if len(quoted) < _SHORT:  # it may stand anywhere, so it is replaced only as a line of a log
        return re.sub(rf"(?m)(?<=^  ){re.escape(quoted)}$", lambda _: kept, text)
    return text.replace(quoted, kept).replace(json.dumps(quoted)[1:-1], json.dumps(kept)[1:-1])
