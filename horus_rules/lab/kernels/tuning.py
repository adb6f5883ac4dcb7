"""`tune`: the search, and the file of its results from which it resumes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from horus_rules.errors import HorusError, InputError
from horus_rules.graph.vocabulary import ENGINE_NAMES
from horus_rules.lab.kernels.catalogue import Source, source_of, templates
from horus_rules.lab.kernels.harness.records import Machine, Peaks, spelled
from horus_rules.lab.kernels.harness.rig import Rig
from horus_rules.lab.kernels.harness.search import Entry, Search
from horus_rules.lab.kernels.rigging import entries_of
from horus_rules.lab.kernels.wanted import Wanted
from horus_rules.text_files import read_typed

VERSION = 1
_ANOTHER = "Give --output another file."
_IS_TEXT = {str: True, int: False, float: False, bool: False}


@dataclass(frozen=True, kw_only=True)
class Tuning:
    version: int = VERSION
    template: str
    digest: str
    candidate: Source | None = None
    engine: str | None
    machine: Machine
    rule: str | None
    bound: float | None
    entries: list[Entry]

    @property
    def offered(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.result and entry.result.offered]

    @property
    def most_gain(self) -> float | None:
        """The most that throughput can be multiplied by: from the traced shares, else from the bound."""
        if not self.offered:
            return None
        gains = ((each.share or 0) * (1 - 1 / each.result.speed_up) for each in self.offered if each.result)
        saved = sum(gains) if any(entry.share for entry in self.entries) else self.bound
        return 1 / (1 - saved) if saved is not None and saved < 1 else None

    def is_of(self, candidate: Source | None) -> bool:
        return (self.candidate and self.candidate.digest) == (candidate and candidate.digest)


def tune(
    wanted: Wanted,
    rig: Rig,
    file: Path,
    budget: float,
    peaks: Peaks | None,
    tell: Callable[[Entry], None],
    source: Path | None = None,
) -> Tuning:
    """With too few GPUs it only lists the shapes, and writes nothing. `source` is a candidate's file."""
    candidate = source_of(source)
    rig.stand_in(source)
    installed = [engine.split()[0] for engine in rig.machine.engines]
    wanted = replace(wanted, engine=wanted.engine or (installed[0] if len(installed) == 1 else None))
    template, entries = wanted.template, entries_of(wanted, rig)
    tuning = Tuning(
        template=template.name,
        digest=template.digest(),
        candidate=candidate,
        engine=wanted.engine,
        machine=rig.machine,
        rule=wanted.rule,
        bound=wanted.bound,
        entries=entries,
    )
    if rig.machine.gpus < gpus_needed(tuning):
        return tuning
    if file.exists():
        tuning = _resumed(tuning, file)
    _write(tuning, file)

    def noted(entry: Entry) -> None:
        _write(tuning, file)
        tell(entry)

    baselines = [*(name for name in installed if name == wanted.engine), "library", "compile"]
    Search(rig, template.name, baselines, peaks, noted).run(entries, budget)
    return tuning


def gpus_needed(tuning: Tuning) -> int:
    return max(int(entry.shape.get("ranks", 1)) for entry in tuning.entries)


def read_tuning(file: Path, next_step: str = "Run `horus-rules kernels tune` again.") -> Tuning:
    try:
        document = msgspec.json.decode(read_typed(file))
        if isinstance(document, dict) and document.get("version", VERSION) != VERSION:
            cause = f"its version is {document['version']!r}, and this release reads {VERSION}"
            raise InputError(file, cause, next_step)
        tuning = msgspec.convert(document, Tuning)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(file, f"this is not a file of tuning results ({error})", next_step) from None
    if flaw := next(_flaws(tuning), None):
        raise InputError(file, flaw, next_step)
    return tuning


def _flaws(tuning: Tuning) -> Iterator[str]:
    if not (template := next((each for each in templates() if each.name == tuning.template), None)):
        yield f"there is no template `{tuning.template}`"
        return
    if tuning.digest != template.digest():
        yield f"{tuning.template} has changed since these times were taken"
    if tuning.engine not in (None, *ENGINE_NAMES):
        yield f"there is no engine `{tuning.engine}`"
    if not tuning.machine.gpu:
        yield "it names no GPU"
    is_text = dict.fromkeys(template.required, False)
    is_text |= {name: isinstance(value, str) for name, value in template.defaults.items()}
    for entry in tuning.entries:
        kinds = {name: _IS_TEXT.get(type(value)) for name, value in entry.shape.items()}
        if kinds != is_text:
            yield f"`{spelled(entry.shape)}` is not a shape of {template.name}"
        if entry.result and entry.result.speed_up <= 0:
            yield f"the speed-up at {spelled(entry.shape)} is not above 0"


def _resumed(tuning: Tuning, file: Path) -> Tuning:
    """Earlier trials go to the shapes that are wanted again. The other shapes stay, with no traced share."""
    earlier = read_tuning(file, _ANOTHER)
    before, now = (
        {"template": each.template, "engine": each.engine} | vars(each.machine) for each in (earlier, tuning)
    )
    for key in ("template", "engine", "gpu", "torch", "triton", "engines"):
        if before[key] != now[key]:
            raise InputError(file, f"its {key} is {before[key]}, and here that is {now[key]}", _ANOTHER)
    if not earlier.is_of(tuning.candidate):
        raise InputError(file, "its times are of another kernel's source", _ANOTHER)
    others = []
    for old in earlier.entries:
        if entry := next((entry for entry in tuning.entries if entry.shape == old.shape), None):
            entry.trials, entry.untried, entry.result = old.trials, old.untried, old.result
        else:
            others.append(replace(old, share=None))
    return replace(tuning, entries=[*tuning.entries, *others])


def _write(tuning: Tuning, file: Path) -> None:
    partial = file.with_name(f".{file.name}.partial")
    try:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(tuning)) + b"\n")
        partial.replace(file)
    except OSError as error:
        raise HorusError(f"{file}: it cannot be written ({error.strerror}). {_ANOTHER}") from None
