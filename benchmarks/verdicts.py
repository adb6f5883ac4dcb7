"""From a capture to a verdict on a real engine, on the CPU: python -m benchmarks.verdicts ENGINE FOLDER.

The server runs one request at a time for sixteen clients. The first finding's remedy must be kept, and
changes that do nothing must not. Run it again with the same folder to resume.
"""

import argparse
import sys
from pathlib import Path

import horus_rules
from fixtures.engine_faults import capture
from fixtures.engine_pilot import write_pilot
from fixtures.real_engine import Engine
from horus_rules import experiments
from horus_rules.cli.verify import listening
from horus_rules.render.experiments.verdict import verdict_blocks
from horus_rules.render.layout import print_blocks
from horus_rules.render.terminal import console

LOAD = "--requests 16 --concurrency 16 --input-tokens 4 --output-tokens 10 --warm-up 2"
LIMITS: dict[Engine, str] = {"vllm": "--max-num-seqs 1", "sglang": "--max-running-requests 1"}
# The first of each takes effect and has no bearing on speed. The second repeats a default.
IDLE_CHANGES: dict[Engine, tuple[str, str]] = {
    "vllm": ("--max-logprobs 21", "--max-logprobs 20"),
    "sglang": ("--watchdog-timeout 301", "--schedule-policy fcfs"),
}


def tested(pilot: Path, **candidate: str) -> experiments.Verdict:
    with listening() as listener:
        (entry,) = experiments.verify(
            pilot, experiments.Candidate.model_validate(candidate), listener=listener
        )
    print_blocks(verdict_blocks(entry), console())
    return entry.verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=list(LIMITS))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--idle-pairs", type=int, default=6, help="the budget of a change that does nothing")
    args = parser.parse_args()
    run, pilot, idle_pilot = (args.folder / name for name in ("run", "pilot.toml", "idle.toml"))
    if not pilot.exists():
        capture(args.engine, LIMITS[args.engine].split(), run, LOAD)
        write_pilot(run, idle_pilot, args.idle_pairs)
        write_pilot(run, pilot, pairs=10)

    remedy = tested(pilot)
    first = horus_rules.check(run, notebook=args.folder / experiments.NOTEBOOK_NAME).findings[0]
    idle = [tested(idle_pilot, change=change) for change in IDLE_CHANGES[args.engine]]
    claims = {
        "the remedy is kept": remedy.result == "kept",
        "the KV sizes are equal": len({size for arm in remedy.arms.values() for size in arm.kv_tokens}) == 1,
        "the finding's metric moved": bool(remedy.mechanism and remedy.mechanism.moved),
        "check shows the VERDICT": (first.rule, first.status) == ("request_limit", "VERDICT"),
        "no idle change is kept": all(verdict.result in ("open", "refuted", "no effect") for verdict in idle),
    }
    for claim, holds in claims.items():
        print(f"{'yes' if holds else 'NO '}  {claim}")
    sys.exit(not all(claims.values()))


if __name__ == "__main__":
    main()
