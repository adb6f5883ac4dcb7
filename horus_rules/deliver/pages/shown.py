"""The figures that the first page shows, all from one experiment."""

from dataclasses import dataclass

from horus_rules.deliver.contents import Bundle
from horus_rules.lab.statistics import Arm
from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.performance import arm_figures
from horus_rules.lab.verify.records import finished
from horus_rules.lab.verify.verdict import ArmFigures, LevelFigures
from horus_rules.render.bundle import Part, Tone
from horus_rules.units import format_number

NAMES: dict[Arm, str] = {"control": "Baseline", "candidate": "Final"}
Said = tuple[str, Tone, list[Part]]


@dataclass(frozen=True)
class Shown:
    """The figures of one experiment: both arms' if it is of the final command, and else the baseline's."""

    entry: Entry
    arms: dict[Arm, ArmFigures]
    starts: int  # of each arm
    is_on_a_cpu: bool

    @property
    def is_compared(self) -> bool:
        return len(self.arms) > 1

    @property
    def best(self) -> dict[str, LevelFigures]:
        return {NAMES[arm]: figures.levels[figures.best] for arm, figures in self.arms.items()}


def shown_of(bundle: Bundle) -> Shown | None:
    if not (entry := bundle.reference):
        return None
    is_on_a_cpu = all(run.served.gpus == 0 for run in bundle.runs[entry.id] if run.served)
    if arms := entry.verdict.arms:
        own: dict[Arm, ArmFigures] = arms if entry == bundle.final else {"control": arms["control"]}
        return Shown(entry, own, entry.verdict.valid_pairs, is_on_a_cpu)
    last = [run for run in finished(bundle.runs[entry.id], arm="control") if run.levels][-1:]
    return Shown(entry, {"control": arm_figures(last, [], entry.design)}, 1, is_on_a_cpu) if last else None


def or_none(value: float | None) -> str:
    return "none" if value is None else format_number(value)
