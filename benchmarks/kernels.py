"""Runs every GPU test and benchmark of the kernels in under eight minutes: python -m benchmarks.kernels.

It needs torch, triton and pytest only. The tests run first, while a rehearsal of the benchmarks fills the
compilers' caches. Then the benchmarks run alone. Whatever is not reached in time is reported as such.
"""

import argparse
import json
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from benchmarks.bare_harness import (
    CONFIRMING_PAIRS,
    KERNELS,
    ROOT,
    TEMPLATES,
    Entry,
    Fault,
    Rig,
    Search,
    Unavailable,
    peaks_of,
    spelled,
)

TESTS_END, END = 200, 450  # seconds from the start
FUSED = ("norm_scale_quant", "silu_mul_quant", "rope_kv_write", "topk_topp_sample")
LARGE = 64 << 20  # bytes moved, from which a kernel that memory limits should reach most of its bandwidth

Row = dict[str, Any]


class OutOfTime(BaseException):
    pass


def targets(template: str, shape: dict[str, Any]) -> dict[str, float | None]:
    """The speed-up to reach over each kind of baseline. The search runs against the first."""
    if template in FUSED:
        return {"compile": 1.0, "unfused": 1.5}
    if template == "skinny_gemm" and shape["m"] <= 16:
        return {"library": 1.1}
    return {"library": 1.0 if template == "decode_attention" else None}


def plan(rig: Rig, templates: list[str]) -> list[Row]:
    """The templates take turns, so that each is measured even if time runs out."""
    each = []
    for template in templates:
        with suppress(Fault):  # it does not run on this GPU
            shapes = rig.ask_judge("shapes", template=template, seed=0)[0]["benchmark"]
            each.append([{"template": template, "shape": shape, "figures": []} for shape in shapes])
    return [row for row in chain(*zip_longest(*each)) if row]


def measure(rig: Rig, row: Row, seconds: float) -> None:
    template, entry, peaks = row["template"], Entry(row["shape"]), peaks_of(rig.machine.gpu or "")
    if (ranks := entry.shape.get("ranks", 1)) > rig.machine.gpus:
        raise Fault("skipped", f"it takes {ranks} GPUs")
    (first, target), *others = targets(template, entry.shape).items()
    Search(rig, template, [first], peaks).run([entry], seconds)
    row["trials"] = [*map(asdict, entry.trials)]
    if not (result := entry.result):
        raise Fault("failed", f"no configuration worked: {entry.trials[0].detail}")
    row |= {"config": result.config, "kernel_ns": result.kernel_ns}

    def note(against: str, value: float, target: float | None) -> None:
        row["figures"].append({"against": against, "value": value, "target": target})

    note(result.baseline, result.speed_up, target)
    if peaks and result.roofline_share:
        cost = rig.describe(template, entry.shape)["cost"]
        streams = cost["bytes"] >= LARGE and peaks.least_ns(cost) == cost["bytes"] / peaks.bytes_per_ns
        note("the roofline", result.roofline_share, 0.8 if streams else None)
    for kind, target in others:
        timing = rig.time(
            rig.plan(template, entry.shape), result.config, [kind], CONFIRMING_PAIRS, judged=False
        )
        note(timing.baseline, timing.speed_up, target)


def benchmark(rig: Rig, rows: list[Row], end: float) -> None:
    for done, row in enumerate(rows):
        try:
            # Half of a shape's time goes to the search, and the rest to baselines and confirming.
            measure(rig, row, (end - time.monotonic()) / (len(rows) - done) / 2)
        except (Fault, Unavailable) as error:
            row["problem"] = str(error)
            row["failed"] = getattr(error, "reason", None) not in ("skipped", "no_baseline")


def run_tests(folder: Path, end: float) -> dict[str, str]:
    """Each file's outcome. Its output is in the folder."""
    files = [*ROOT.glob("tests/templates/test_*.py"), *ROOT.glob("tests/gpu/test_*.py")]
    commands = {file.stem: ["pytest", "--confcutdir", str(file.parent), str(file)] for file in files}
    rehearsals = {f"rehearsal_{name}": ["benchmarks.kernels", "--rehearse", name] for name in TEMPLATES}
    running = {}
    for name, command in (commands | rehearsals).items():
        with (folder / f"{name}.log").open("wb") as log:
            running[name] = subprocess.Popen(
                [sys.executable, "-m", *command], cwd=ROOT, stdout=log, stderr=log
            )
    outcomes = {}
    try:
        for name, process in running.items():
            with suppress(subprocess.TimeoutExpired):
                outcomes[name] = "FAILED" if process.wait(max(end - time.monotonic(), 0)) else "passed"
    finally:
        for process in running.values():
            process.send_signal(signal.SIGINT)  # on which it ends its own workers
        for process in running.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
            process.kill()
    return {name: outcomes.get(name, "OUT OF TIME") for name in commands}


def summary(results: dict[str, Any]) -> str:
    machine = results["machine"]
    lines = [f"# {machine['gpu']}, torch {machine['torch']}, triton {machine['triton']}", ""]
    lines += [f"- {name}: {outcome}" for name, outcome in results["tests"].items()]
    lines += ["", "| Template | Shape | us | Against | Ratio | Target |", "| --- " * 6 + "|"]
    for row in results["benchmarks"]:
        start = f"| {row['template']} | {spelled(row['shape'])} |"
        for figure in row["figures"]:
            value, target = figure["value"], figure["target"]
            verdict = f"{target}: {'met' if value >= target else 'MISSED'}" if target else ""
            lines.append(
                f"{start} {row['kernel_ns'] / 1000:.1f} | {figure['against']} | {value:.2f} | {verdict} |"
            )
        if "problem" in row or not row["figures"]:
            lines.append(f"{start} | {row.get('problem', 'not reached in time')} | | |")
    return "\n".join(lines) + "\n"


def _out_of_time(*_: object) -> None:
    raise OutOfTime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output", type=Path, default=ROOT / "build", help="gets a folder named for the card"
    )
    parser.add_argument("--rehearse", choices=TEMPLATES, help=argparse.SUPPRESS)
    options, start = parser.parse_args(), time.monotonic()
    with Rig(KERNELS, patience=90) as rig:
        try:
            gpu = rig.machine.gpu
        except Unavailable as error:
            sys.exit(f"{sys.executable} cannot run kernels: {error}.")
        if not gpu:
            print("Skipped: there is no NVIDIA GPU here, so nothing was tested or timed.")
            return 0
        if options.rehearse:
            benchmark(rig, plan(rig, [options.rehearse]), start + TESTS_END)
            return 0
        folder = options.output / ("kernels-" + re.sub(r"\W+", "-", gpu))
        folder.mkdir(parents=True, exist_ok=True)
        tests, rows = run_tests(folder, start + TESTS_END), plan(rig, TEMPLATES)
        signal.signal(signal.SIGALRM, _out_of_time)
        signal.alarm(max(int(start + END - time.monotonic()), 1))
        with suppress(OutOfTime):
            benchmark(rig, rows, start + END)
            signal.alarm(0)
        results = {"machine": asdict(rig.machine), "tests": tests, "benchmarks": rows}
    (folder / "results.json").write_text(json.dumps(results, indent=2) + "\n")
    (folder / "results.md").write_text(summary(results))
    print(f"{summary(results)}\nWritten to {folder}, in {time.monotonic() - start:.0f} s.")
    return int(any(row.get("failed") for row in rows) or set(tests.values()) != {"passed"})


if __name__ == "__main__":
    sys.exit(main())
