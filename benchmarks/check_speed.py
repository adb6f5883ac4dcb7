"""Times `horus-rules check` against its peers and on ten times the input, and prints Markdown tables."""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from horus_rules.lang import compiled

from .cases import CASES, Case, Input, cache_folder
from .measure import Measurement, describe_cpu, measure
from .peers import Peer

MOST_GB, MOST_GROWTH = 4, 12
_AGAINST_PEERS = (
    *("Input", "Peer", "Peer time", "Our time", "Ratio"),
    *("Cached", "Cached ratio", "First run", "Peer memory", "Our memory"),
)
_GROWTH = ("Input", "Time of a tenth", "Our time", "Growth", "Our memory")


@dataclass
class Result:
    case: Case
    input: Input
    other: list[Measurement] = field(default_factory=list)  # the peer's, or ours on a tenth
    cold: list[Measurement] = field(default_factory=list)
    cached: list[Measurement] = field(default_factory=list)
    first: list[Measurement] = field(default_factory=list)  # which also compiles the built-in rules

    def cells(self) -> tuple[str, ...]:
        size = f"{self.input.kernels:,} kernels, {self.input.path.stat().st_size / 1e6:,.0f} MB"
        other, cold = _seconds(self.other), _seconds(self.cold)
        title, times = f"{self.case.title}: {size}", (f"{other:.1f} s", f"{cold:.1f} s")
        memory = f"{_gigabytes(self.cold):.2f} GB"
        if isinstance(self.case.against, Case):
            return (title, *times, f"{cold / other:.1f}x", memory)
        cached = _seconds(self.cached)
        ratios = (f"{other / cold:.1f}x", f"{cached:.2f} s", f"{other / cached:.0f}x")
        first = f"{_seconds(self.first):.1f} s, {other / _seconds(self.first):.1f}x"
        peer_memory = f"{_gigabytes(self.other):.2f} GB"
        return (title, self.case.against.name, *times, *ratios, first, peer_memory, memory)

    def misses(self) -> Iterator[str]:
        if (memory := _gigabytes(self.cold + self.cached)) >= MOST_GB:
            yield f"{memory:.2f} GB of memory, not under {MOST_GB}"
        if isinstance(self.case.against, Case):
            if (growth := _seconds(self.cold) / _seconds(self.other)) > MOST_GROWTH:
                yield f"{growth:.2f} times the time of a tenth, over {MOST_GROWTH}"
            return
        for cache, runs, least in (
            ("cold", self.cold, self.case.least_ratio),
            ("cached", self.cached, self.case.least_cached_ratio),
        ):
            if (ratio := _seconds(self.other) / _seconds(runs)) < least:
                yield f"{cache}, {ratio:.2f} times the peer's speed, under {least}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.check_speed", description=__doc__)
    parser.add_argument("--corpus", type=Path, default=Path("../shared/corpus"), help="default: %(default)s")
    parser.add_argument("--folder", type=Path, help="keeps the inputs and HTA; default: in the user's cache")
    parser.add_argument("--only", nargs="+", choices=CASES, default=[*CASES], help="the rows to run")
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--prepare", action="store_true", help="build the inputs and peers, and time nothing")
    options = parser.parse_args()
    cases = {name: case for name, case in CASES.items() if name in options.only}
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    for source in (options.corpus / case.source for case in CASES.values()):
        if not source.is_file():
            parser.error(f"{source} is missing. The inputs are built from real traces: give --corpus FOLDER")

    folder = (options.folder or cache_folder()).resolve()
    for case in cases.values():
        case.prepare(options.corpus, folder)
        if isinstance(case.against, Peer):
            case.against.command(folder)
        else:
            case.against.prepare(options.corpus, folder)
    if options.prepare:
        return 0

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the peers, like any installed package, have theirs
    _run_ours(CASES["ordinary"].prepare(options.corpus, folder), folder)
    results = {name: _race(case, options.corpus, folder, options.repeats) for name, case in cases.items()}
    rows = [result.cells() for result in results.values()]
    for columns in (_AGAINST_PEERS, _GROWTH):
        _print_table(columns, [row for row in rows if len(row) == len(columns)])
    print(f"{describe_cpu()}. Whole-process wall time, median of {options.repeats}; highest peak memory.")
    misses = [f"Missed in {name}: {miss}" for name, result in results.items() for miss in result.misses()]
    for miss in misses:
        print(miss, file=sys.stderr)
    return 1 if misses else 0


def _race(case: Case, corpus: Path, folder: Path, repeats: int) -> Result:
    """Alternates the two sides, so that a change in the machine's load falls on both."""
    result = Result(case, case.prepare(corpus, folder))
    for repeat in range(1, repeats + 1):
        if isinstance(case.against, Peer):
            result.other.append(_run_peer(case.against, result.input, folder))
            compiled.FILE.unlink(missing_ok=True)
            result.first += _run_ours(result.input, folder)
            cold, cached = _run_ours(result.input, folder, times=2)
            result.cached.append(cached)
        else:
            result.other += _run_ours(case.against.prepare(corpus, folder), folder)
            (cold,) = _run_ours(result.input, folder)
        result.cold.append(cold)
        print(f"After {repeat} of {repeats}:", " | ".join(result.cells()), file=sys.stderr)
    return result


def _run_peer(peer: Peer, trace: Input, folder: Path) -> Measurement:
    _read_through(trace.path)
    run = measure([*peer.command(folder), trace.path])
    for proof in peer.proof:
        if proof not in run.output:
            raise SystemExit(f"{peer.name} did not analyse {trace.path}: its output lacks {proof!r}")
    return run


def _run_ours(trace: Input, folder: Path, times: int = 1) -> list[Measurement]:
    """One run starts from an empty cache, and any others from what it left."""
    _read_through(trace.path)
    command = [sys.executable, "-m", "horus_rules", "check", str(trace.path), "--format", "json"]
    with TemporaryDirectory(dir=folder) as empty:
        runs = [measure(command, XDG_CACHE_HOME=empty) for _ in range(times)]
    for report in (json.loads(run.output) for run in runs):
        kernels = sum(device["trace"]["kernel_count"] for device in report["devices"])
        if kernels != trace.kernels:
            raise SystemExit(
                f"horus-rules counted {kernels:,} kernels in {trace.path}, not {trace.kernels:,}"
            )
        if report["failed"]:
            raise SystemExit(f"Some rules gave no answer on {trace.path}: {report['failed']}")
    return runs


def _read_through(path: Path) -> None:
    """So that neither side waits for the disk on the other's behalf."""
    with path.open("rb") as file:
        while file.read(2**22):
            pass


def _print_table(columns: Sequence[str], rows: list[tuple[str, ...]]) -> None:
    if rows:
        print(*(f"| {' | '.join(row)} |" for row in (columns, ("---",) * len(columns), *rows)), "", sep="\n")


def _seconds(runs: list[Measurement]) -> float:
    return median(run.seconds for run in runs)


def _gigabytes(runs: list[Measurement]) -> float:
    return max(run.peak_bytes for run in runs) / 1e9


if __name__ == "__main__":
    sys.exit(main())
