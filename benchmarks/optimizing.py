"""`optimize` on a real engine, on the CPU: python -m benchmarks.optimizing ENGINE FOLDER.

vLLM starts with a limit of one request, which hides a cache for six. SGLang starts with the limit alone. With
no language model, `optimize` must mend them in at most four candidates, and end level with a server that
never had them. From that one it must keep nothing harmful. Run it again with the same folder to resume.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

from fixtures.engine_pilot import write_own_pilot
from fixtures.real_engine import Engine
from horus_rules import experiments
from horus_rules.agents.campaign import Campaign, read_campaign
from horus_rules.cli.verify import listening
from horus_rules.deliver import check_bundle
from horus_rules.render.experiments.verdict import verdict_blocks
from horus_rules.render.layout import print_blocks
from horus_rules.render.terminal import console

LOAD = {"requests": 32, "concurrency": 32, "input-tokens": 4, "output-tokens": 8, "warm-up": 2}
BAD: dict[Engine, dict[str, str]] = {
    "vllm": {"request_limit": "--max-num-seqs 1", "kv_capacity": "--num-gpu-blocks-override 7"},
    "sglang": {"request_limit": "--max-running-requests 1"},
}
MOST_CANDIDATES = 4
LEVEL = 0.9  # with few pairs the interval is wide, and would hold 1 even for a real loss


def optimized(pilot: Path) -> Campaign:
    subprocess.run([sys.executable, "-m", "horus_rules", "optimize", pilot], check=True)
    return read_campaign(experiments.read_pilot(pilot).optimize.folder)


def against_the_well_set(pilot: Path, campaign: Campaign) -> experiments.Verdict:
    candidate = experiments.Candidate(
        name="what optimize kept", command=(*shlex.split(str(campaign.command)),)
    )
    with listening() as listener:
        (entry,) = experiments.verify(pilot, candidate, listener=listener)
    print_blocks(verdict_blocks(entry), console())
    return entry.verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=list(BAD))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--level-pairs", type=int, default=4, help="against the well-set server")
    args = parser.parse_args()
    faults, bad, well, level = BAD[args.engine], *(args.folder / name for name in ("bad", "well", "level"))

    mended = optimized(write_own_pilot(args.engine, " ".join(faults.values()), bad, LOAD, pairs=10))
    final = experiments.Notebook(bad / experiments.NOTEBOOK_NAME).entry(mended.final or 1).verdict
    left_alone = optimized(write_own_pilot(args.engine, "", well, LOAD, pairs=6))
    beside = against_the_well_set(write_own_pilot(args.engine, "", level, LOAD, args.level_pairs), mended)
    ratio = beside.ratio or 0
    low, high = (beside.whole_run and beside.whole_run.interval) or (0, 0)
    claims = {
        "each fault is mended": {mended.attempt(n).proposal.rule for n in mended.kept} >= faults.keys(),
        f"in {mended.candidates} candidates": mended.candidates <= MOST_CANDIDATES,
        f"the whole has a VERDICT: x{final.ratio or 0:.2f}": bool(mended.final) and final.result == "kept",
        f"level with the well-set server: x{ratio:.2f} ({low:.2f} to {high:.2f})": ratio >= LEVEL
        and high >= 1,
        "its bundle checks": not check_bundle(max(bad.glob("horus-bundle*"))).problems,
        "from the well-set start nothing harmful is kept": not left_alone.kept
        or experiments.Notebook(well / experiments.NOTEBOOK_NAME).entry(left_alone.final or 1).verdict.result
        == "kept",
    }
    if len(faults) > 1:
        seen_at_first = {each.rule for each in mended.rounds[0].opportunities} & faults.keys()
        claims["one fault hid the other at first"] = len(seen_at_first) == 1
    for claim, holds in claims.items():
        print(f"{'yes' if holds else 'NO '}  {claim}")
    sys.exit(not all(claims.values()))


if __name__ == "__main__":
    main()
