"""The kernel harness, for a machine that has torch and triton and none of horus-rules' own dependencies."""

import re
import sys
import tomllib
from importlib import import_module
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parent.parent

try:
    import_module("horus_rules")
except ImportError:  # for want of those, which only the package's __init__ imports
    sys.modules["horus_rules"] = ModuleType("horus_rules")
    sys.modules["horus_rules"].__path__ = [str(ROOT / "horus_rules")]

from horus_rules.lab.kernels.harness.checker import check  # noqa: E402
from horus_rules.lab.kernels.harness.records import Fault, Peaks, Unavailable, spelled  # noqa: E402
from horus_rules.lab.kernels.harness.rig import Rig  # noqa: E402
from horus_rules.lab.kernels.harness.search import CONFIRMING_PAIRS, Entry, Search  # noqa: E402
from horus_rules.resources import KERNELS, LIBRARY  # noqa: E402

__all__ = [
    "CONFIRMING_PAIRS",
    "KERNELS",
    "Entry",
    "Fault",
    "Peaks",
    "Rig",
    "Search",
    "Unavailable",
    "check",
    "spelled",
]

TEMPLATES = sorted(path.stem for path in KERNELS.glob("[!_]*.py"))


def peaks_of(name: str) -> Peaks | None:
    for gpu in tomllib.loads((LIBRARY / "hardware.toml").read_text())["gpu"].values():
        if re.search(gpu["match"], re.sub(r"[\s_-]+", " ", name), re.IGNORECASE) and " MIG " not in name:
            rates = {key.removesuffix("_tflops"): gpu[key] * 1000 for key in gpu if key.endswith("_tflops")}
            return Peaks(gpu["memory_gb_per_s"], rates)
    return None
