"""`tune`: the search, and the file of its results from which it resumes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from horus_rules.errors import HorusError, InputError
from horus_rules.lab.kernels.catalogue import template_named
from horus_rules.lab.kernels.harness.records import Machine, Peaks
from horus_rules.lab.kernels.harness.rig import Rig
from horus_rules.lab.kernels.harness.search import Entry, Search
from horus_rules.lab.kernels.rigging import entries_of
from horus_rules.lab.kernels.wanted import Wanted
from horus_rules.text_files import read_typed

VERSION = 1
_ANOTHER = "Give --output another file."


@dataclass(frozen=True, kw_only=True)
class Tuning:
    version: int = VERSION
    template: str
    digest: str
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
        shared = [(entry.share, entry.result) for entry in self.offered if entry.share and entry.result]
        saved = sum(share * (1 - 1 / result.speed_up) for share, result in shared) if shared else self.bound
        return 1 / (1 - saved) if saved is not None and saved < 1 else None


def tune(
    wanted: Wanted, rig: Rig, file: Path, budget: float, peaks: Peaks | None, tell: Callable[[Entry], None]
) -> Tuning:
    """With too few GPUs it only lists the shapes, and writes nothing."""
    installed = [engine.split()[0] for engine in rig.machine.engines]
    wanted = replace(wanted, engine=wanted.engine or (installed[0] if len(installed) == 1 else None))
    template, entries = wanted.template, entries_of(wanted, rig)
    tuning = Tuning(
        template=template.name,
        digest=template.digest(),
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
    if tuning.digest != template_named(tuning.template).digest():
        raise InputError(file, f"{tuning.template} has changed since these times were taken", next_step)
    return tuning


def _resumed(tuning: Tuning, file: Path) -> Tuning:
    """Earlier trials go to the shapes that are wanted again. The other shapes stay, with no traced share."""
    earlier = read_tuning(file, _ANOTHER)
    before, now = (
        {"template": each.template, "engine": each.engine} | vars(each.machine) for each in (earlier, tuning)
    )
    for key in ("template", "engine", "gpu", "torch", "triton", "engines"):
        if before[key] != now[key]:
            raise InputError(file, f"its {key} is {before[key]}, and here that is {now[key]}", _ANOTHER)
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
