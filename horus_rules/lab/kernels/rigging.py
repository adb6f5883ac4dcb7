"""Starts the harness for the command line, and puts its troubles in the user's terms."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from horus_rules.errors import HorusError
from horus_rules.graph.hardware import Catalogue
from horus_rules.lab.kernels.harness.records import Fault, Machine, Peaks, Unavailable
from horus_rules.lab.kernels.harness.rig import Rig
from horus_rules.lab.kernels.harness.search import Entry
from horus_rules.lab.kernels.seams import fitted
from horus_rules.lab.kernels.wanted import Wanted
from horus_rules.resources import KERNELS


@contextmanager
def open_rig(
    python: Path | None = None,
    patience: float = 300,
    seed: int | None = None,
    environment: Mapping[str, str] | None = None,
) -> Iterator[Rig]:
    """With an `environment`, the workers have those variables and inherit none."""
    program = str(python or sys.executable)
    try:
        with Rig(KERNELS, program, patience, seed, environment) as rig:
            try:
                rig.machine  # noqa: B018
            except Unavailable as error:
                raise HorusError(
                    f"{program} cannot run kernels: {error}. Run `pip install 'horus-rules[kernels]'`, or "
                    "give --python the engine's Python (3.11 or later), which has torch and triton."
                ) from None
            yield rig
    except (Fault, Unavailable) as error:
        raise HorusError(f"{error}.") from None


def entries_of(wanted: Wanted, rig: Rig) -> list[Entry]:
    """Each distinct shape with all its fields, the heaviest first. An unsupported one is refused by name."""
    name, entries = wanted.template.name, dict[str, Entry]()
    for given, share in wanted.shapes:
        try:
            shape = rig.describe(name, fitted(name, wanted.engine, given))["shape"]
        except Fault as refusal:
            raise HorusError(f"{refusal}.") from None
        entry = entries.setdefault(str(shape), Entry(shape))
        entry.share = entry.share if share is None else (entry.share or 0) + share
    return sorted(entries.values(), key=lambda entry: -(entry.share or 0))


def peaks_of(machine: Machine, hardware: Sequence[Path] = ()) -> Peaks | None:
    gpu = Catalogue(hardware).find(machine.gpu) if machine.gpu else None
    if not gpu:
        return None
    return Peaks(gpu.memory_gb_per_s, {kind: gpu.tflops(kind)[1] * 1000 for kind in ("bf16", "fp8", "int8")})
