"""Times `horus-rules check` against its peers on large traces, and prints a Markdown table."""

import argparse
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from .cases import CASES, Case, Input, cache_folder
from .measure import Measurement, describe_cpu, measure

MAX_GB = 1.5
HORUS = Path(sys.executable).with_name("horus-rules")
COLUMNS = ("Input", "Peer", "Peer time", "Our time", "Ratio", "Cached", "Peer memory", "Our memory")


@dataclass
class Result:
    case: Case
    input: Input
    peer: list[Measurement] = field(default_factory=list)
    cold: list[Measurement] = field(default_factory=list)
    cached: list[Measurement] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return _seconds(self.peer) / _seconds(self.cold)

    def cells(self) -> tuple[str, ...]:
        size = f"{self.input.kernels:,} kernels, {self.input.path.stat().st_size / 1e6:.0f} MB"
        return (
            f"{self.case.title}: {size}",
            self.case.peer.name,
            f"{_seconds(self.peer):.1f} s",
            f"{_seconds(self.cold):.1f} s",
            f"{self.ratio:.1f}x",
            f"{_seconds(self.cached):.1f} s",
            f"{_gigabytes(self.peer):.2f} GB",
            f"{_gigabytes(self.cold):.2f} GB",
        )

    def misses(self) -> list[str]:
        misses = []
        for cache, ratio, least in (
            ("cold", self.ratio, self.case.least_ratio),
            ("cached", _seconds(self.peer) / _seconds(self.cached), self.case.least_cached_ratio),
        ):
            if ratio < least:
                misses.append(
                    f"{self.case.title}, {cache}: {ratio:.2f} times the peer's speed, under {least}"
                )
        if (memory := _gigabytes(self.cold + self.cached)) > MAX_GB:
            misses.append(f"{self.case.title}: {memory:.2f} GB of memory, over {MAX_GB}")
        return misses


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.check_speed", description=__doc__)
    parser.add_argument("--corpus", type=Path, default=Path("../shared/corpus"), help="default: %(default)s")
    parser.add_argument("--only", choices=("nsight", "kineto"))
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s")
    options = parser.parse_args()
    cases = [case for case in CASES if options.only in (None, case.format)]
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    for source in (options.corpus / case.source for case in cases):
        if not source.is_file():
            parser.error(f"{source} is missing. The inputs are built from real traces: give --corpus FOLDER")
    if not HORUS.exists():
        parser.error(f"{HORUS} is missing. Run the benchmark with the Python that has horus-rules installed")

    results = [_race(case, options.corpus, options.repeats) for case in cases]
    for row in (COLUMNS, ("---",) * len(COLUMNS), *(result.cells() for result in results)):
        print("|", " | ".join(row), "|")
    print(f"\n{describe_cpu()}. Whole-process wall time, median of {options.repeats}; highest peak memory.")
    print("Our time starts from an empty cache. Cached is one more run on the cache that left.")
    misses = [miss for result in results for miss in result.misses()]
    for miss in misses:
        print("Missed:", miss, file=sys.stderr)
    return 1 if misses else 0


def _race(case: Case, corpus: Path, repeats: int) -> Result:
    """Alternates the two tools, so that a change in the machine's load falls on both."""
    cache = cache_folder()
    result = Result(case, case.prepare(corpus, cache))
    for repeat in range(1, repeats + 1):
        print(f"{case.title}: run {repeat} of {repeats}", file=sys.stderr)
        result.peer.append(_run_peer(case, result.input, cache))
        with TemporaryDirectory(dir=cache) as empty:
            result.cold.append(_run_ours(result.input, empty))
            if repeat == repeats:
                result.cached.append(_run_ours(result.input, empty))
    return result


def _run_peer(case: Case, trace: Input, cache: Path) -> Measurement:
    run = measure([*case.peer.command(cache), trace.path])
    for proof in case.peer.proof:
        if proof not in run.output:
            raise SystemExit(f"{case.peer.name} did not analyse {trace.path}: its output lacks {proof!r}")
    return run


def _run_ours(trace: Input, cache_home: str) -> Measurement:
    run = measure([HORUS, "check", trace.path, "--format", "json"], XDG_CACHE_HOME=cache_home)
    kernels = sum(device["trace"]["kernel_count"] for device in json.loads(run.output)["devices"])
    if kernels != trace.kernels:
        raise SystemExit(f"horus-rules counted {kernels:,} kernels in {trace.path}, not {trace.kernels:,}")
    return run


def _seconds(runs: list[Measurement]) -> float:
    return median(run.seconds for run in runs)


def _gigabytes(runs: list[Measurement]) -> float:
    return max(run.peak_bytes for run in runs) / 1e9


if __name__ == "__main__":
    sys.exit(main())
