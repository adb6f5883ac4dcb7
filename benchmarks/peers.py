"""The tools we are measured against, each installed on first use."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fixtures.real_engine import CPU_ENGINE, ENGINES

HERE = Path(__file__).resolve().parent
HTA_REQUIREMENTS = ("holistictraceanalysis==0.5.0", "pandas<3")


@dataclass(frozen=True)
class Peer:
    name: str
    command: Callable[[Path], list[str | Path]]  # given the benchmark's cache; the input file is appended
    proof: tuple[str, ...]  # printed only when the analysis ran, which exit status 0 does not promise


def _nsys_analyze(_cache: Path) -> list[str | Path]:
    nsys = ENGINES / "nsys"
    if not nsys.exists():
        _install(CPU_ENGINE, "install", "nsys")
    return [nsys, "analyze"]


def _hta_breakdowns(cache: Path) -> list[str | Path]:
    """HTA needs an old pandas, so it gets an environment of its own."""
    venv = cache / "hta"
    python, installed, wanted = venv / "bin/python", venv / "installed.txt", "\n".join(HTA_REQUIREMENTS)
    if not installed.exists() or installed.read_text() != wanted:
        _install(sys.executable, "-m", "venv", "--clear", venv)
        _install(python, "-m", "pip", "install", "--quiet", *HTA_REQUIREMENTS)
        installed.write_text(wanted)
    return [python, HERE / "hta_breakdowns.py"]


def _install(*command: str | Path) -> None:
    print("Running", *command, file=sys.stderr)
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise SystemExit("The peer could not be installed; its installer's output is above.")


NSYS = Peer("nsys analyze", _nsys_analyze, ("(cuda_api_sync):", "(gpu_gaps):", "(gpu_time_util):"))
HTA = Peer("HTA, four breakdowns", _hta_breakdowns, ("idle_time_pctg", "kernel breakdown"))
