"""Makes a proposed kernel into a package that a server can load: check, tune, export."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from horus_rules.agents.changes import PACKAGE, Change
from horus_rules.agents.proposals import Kernel
from horus_rules.agents.workshop import Workshop
from horus_rules.errors import HorusError, InputError
from horus_rules.lab.kernels import tuning
from horus_rules.lab.kernels.export import Package, export_tuned, export_untimed
from horus_rules.lab.kernels.harness import checker
from horus_rules.lab.kernels.harness.rig import Rig
from horus_rules.lab.kernels.rigging import entries_of, open_rig, peaks_of
from horus_rules.lab.kernels.seams import seam_for
from horus_rules.lab.kernels.tiles import export_tiles
from horus_rules.lab.kernels.wanted import Wanted, from_arguments, require_fields

REFERENCE = "HORUS_KERNELS_REFERENCE"


def prepare_kernel(kernel: Kernel, workshop: Workshop, folder: Path, name: str) -> Change:
    """Writes the package `folder / name`, anew if it is there. Raises `HorusError` with why there is none."""
    wanted, target = wanted_by(kernel, workshop), (folder / name).absolute()
    with _rig_for(kernel, wanted, workshop) as rig:
        source = _cleared(target, kernel.source)
        if source:
            _require_right(rig, kernel.template, source)
        if _is_untimed(workshop):
            package = export_untimed(wanted, rig, target, source)
        else:
            file, peaks = target.with_name(f"{target.name}.tuning.json"), peaks_of(rig.machine)
            tuned = tuning.tune(wanted, rig, file, workshop.seconds, peaks, lambda entry: None, source)
            engine = workshop.engine.name
            package = (
                export_tiles(tuned, engine, target)
                if _is_tiles(kernel)
                else export_tuned(tuned, engine, target, source)
            )
    return _change_of(package, name, _is_untimed(workshop))


def check_kernel(kernel: Kernel, workshop: Workshop, folder: Path) -> None:
    """The first steps of `prepare_kernel`, for a kernel with a text of its own, which is written there."""
    source = _cleared(folder / "candidate", kernel.source)
    assert source
    with _rig_for(kernel, wanted_by(kernel, workshop), workshop) as rig:
        _require_right(rig, kernel.template, source)


def wanted_by(kernel: Kernel, workshop: Workshop) -> Wanted:
    """Refuses all that can be told with no torch."""
    wanted = replace(from_arguments(kernel.template, kernel.arguments), engine=workshop.engine.name)
    if not _is_tiles(kernel):
        seam_for(kernel.template, workshop.engine.name, [])
    for shape, _ in wanted.shapes:
        require_fields(wanted.template, shape)
    return wanted


@contextmanager
def _rig_for(kernel: Kernel, wanted: Wanted, workshop: Workshop) -> Iterator[Rig]:
    """Only for a kernel that could be timed and hooked, so that no code runs in vain."""
    with open_rig(workshop.python, environment=workshop.environment) as rig:
        if not (rig.machine.gpus or _is_untimed(workshop)):
            raise HorusError(f"There is no GPU to time {kernel.template} on.")
        shapes = [entry.shape for entry in entries_of(wanted, rig)]
        if not _is_tiles(kernel):
            seam_for(kernel.template, workshop.engine.name, shapes)
        yield rig


def _require_right(rig: Rig, template: str, source: Path) -> None:
    """It need compile for no GPU but this one."""
    verdict = checker.check(rig, template, source, peaks_of(rig.machine), compiling=False)
    if not verdict.passed:
        raise HorusError(f"The checker rejected the kernel ({verdict.reason}). {verdict.detail}.")


def _cleared(target: Path, source: str | None) -> Path | None:
    """Removes what an interrupted export left, and writes the kernel's text beside its place."""
    file = target.with_name(f"{target.name}.py")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            shutil.rmtree(target)
        if source:
            file.write_text(source, encoding="utf-8")
    except OSError as error:
        raise InputError(target, f"cannot be written ({error.strerror})", "Make room.") from None
    return file if source else None


def _change_of(package: Package, name: str, is_untimed: bool) -> Change:
    proof = (package.log or "").replace(re.escape(package.folder), f".*{re.escape(name)}")
    return Change(
        words=tuple(word.replace(package.folder, PACKAGE) for word in package.change),
        package=name,
        proof=proof.replace("kernel:", "reference:") if is_untimed else proof,
    )


def _is_tiles(kernel: Kernel) -> bool:
    return kernel.template == "moe_gemm" and not kernel.source


def _is_untimed(workshop: Workshop) -> bool:
    return workshop.environment.get(REFERENCE) == "1"
