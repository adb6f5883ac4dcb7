"""Works each verdict out again from the clients' timings, the gate's scores and the logs."""

import math
import re
from collections.abc import Iterator
from dataclasses import asdict

from horus_rules.deliver.contents import LOG, Bundle, Evidence, run_folder, timings_file
from horus_rules.errors import InputError
from horus_rules.ingest.records.client import read_timings
from horus_rules.lab.load import LoadResult
from horus_rules.lab.verify.figures import level_of
from horus_rules.lab.verify.judge import judge
from horus_rules.lab.verify.records import Level, Run

_WORDING = {"reason", "warnings", "summary", "why", "proofs", "void"}


def disagreements(bundle: Bundle, with_wording: bool = True) -> Iterator[str]:
    """Another release may put the same figures in other words."""
    for number, evidence in bundle.experiments.items():
        found = _Audit(bundle, number, evidence, with_wording).problems()
        yield from (f"Experiment {number}: {problem}." for problem in found)
    result, final = bundle.manifest.result, bundle.final
    if result.final is not None and not (final and final.design.commands["candidate"] == result.command):
        yield f"The final command is not the one that experiment {result.final} measured."
    if final and bundle.campaign and final.design.commands["control"] != bundle.campaign.baseline:
        yield f"The control of experiment {final.id}, which gives the result, is not the baseline."
    for attempt in bundle.campaign.attempts if bundle.campaign else ():
        entry = bundle.entry(attempt.experiment)
        if attempt.outcome == "kept" and not (entry and entry.verdict.result == "kept"):
            yield f"Attempt {attempt.number} was kept, and no experiment here bears that out."


class _Audit:
    def __init__(self, bundle: Bundle, number: int, evidence: Evidence, with_wording: bool) -> None:
        self._folder, self._runs, self._number = bundle.folder, bundle.runs[number], number
        self._evidence, self._design, self._with_wording = evidence, evidence.entry.design, with_wording
        self._problems: list[str] = []
        self._missing: list[str] = []

    def problems(self) -> Iterator[str]:
        try:
            runs = [*map(self._from_raw_data, self._runs)]
            found = judge(self._design, runs, self._evidence).model_dump(mode="json")
        except (ValueError, LookupError, ArithmeticError, AssertionError, TypeError, re.error) as error:
            yield f"its runs cannot be judged ({type(error).__name__}: {str(error).partition(chr(10))[0]})"
            return
        claimed = self._evidence.entry.verdict.model_dump(mode="json", exclude_unset=True)
        if difference := self._first_difference(claimed, found):
            yield f"its verdict {difference}"
        if self._missing:
            more = f" and {len(self._missing) - 1} more" * (len(self._missing) > 1)
            yield f"its figures cannot be worked out again without {self._missing[0]}{more}"
        yield from self._problems

    def _from_raw_data(self, run: Run) -> Run:
        levels = [
            self._level(timings_file(self._number, run, at), level) for at, level in enumerate(run.levels)
        ]
        if self._design.log and run.status == "done" and run.kind == "timed":
            log = self._folder / (name := f"{run_folder(self._number, run)}/{LOG}")
            if log.is_file():
                run = run.with_log(log.read_bytes().decode(errors="replace"), self._design.log)
            else:
                self._missing.append(name)
        return run.model_copy(update={"levels": levels})

    def _level(self, name: str, stored: Level) -> Level:
        """The prefix cache's hits and its reset are what the server said, so they have no rawer form."""
        if not (self._folder / name).is_file():
            self._missing.append(name)
            return stored
        try:
            header, timings = read_timings(self._folder / name)
        except InputError as error:
            self._problems.append(f"in {name}, {error.cause}")
            return stored
        load = LoadResult(header, timings, shared_prefix_share=header.shared_prefix_share)
        level = level_of(load, self._design.targets, None, stored.was_reset)
        level = level.model_copy(update={"cache_hits": stored.cache_hits})
        summary = self._evidence.loads.get(name)
        difference = self._first_difference(stored.model_dump(exclude_unset=True), level.model_dump())
        difference = difference or self._first_difference(summary and asdict(summary), asdict(load.summary()))
        if difference:
            self._problems.append(f"the record of {name} {difference}")
        elif any(not header.start <= t.sent <= t.sent + sum(t.gaps) <= t.end <= header.end for t in timings):
            self._problems.append(f"in {name}, a request's times are out of order")
        return level

    def _first_difference(self, claimed: object, found: object, name: str = "") -> str | None:
        if name.rpartition(".")[2] in _WORDING and not self._with_wording:
            claimed, found = (claimed is None, found is None)
        if isinstance(claimed, dict) and isinstance(found, dict):
            parts = [(key, item, found.get(key)) for key, item in claimed.items()]
        elif isinstance(claimed, list) and isinstance(found, list) and len(claimed) == len(found):
            parts = [(at, *pair) for at, pair in enumerate(zip(claimed, found, strict=True), start=1)]
        elif claimed == found or _are_close(claimed, found):
            return None
        else:
            return f"has `{name or 'figures'}` as {claimed!s:.120}, and the raw data gives {found!s:.120}"
        differences = (self._first_difference(a, b, f"{name}.{key}".lstrip(".")) for key, a, b in parts)
        return next(filter(None, differences), None)


def _are_close(a: object, b: object) -> bool:
    """The last digits of a float differ between machines. Whole numbers are equal or not."""
    if not (isinstance(a, int | float) and isinstance(b, int | float)) or type(a) is type(b) is int:
        return False
    return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-13)
