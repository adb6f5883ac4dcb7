"""A scripted model advises `optimize` on a real engine: python -m benchmarks.scripted_model ENGINE FOLDER.

It proposes a harmless patch, a patch that skips most of the model's layers, a wrong kernel and a right one.
There is no GPU, so the right kernel is checked under Triton's interpreter, and its reference stands in for it
in the server. Run it again with the same folder to resume.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from fixtures.model_pilot import FINDING, state_of, write_model_pilot
from fixtures.real_engine import CPU_ENGINE, ENGINES, Engine
from fixtures.scripted_model import RIGHT_KERNEL, WRONG_KERNEL, Call, once, proposing
from horus_rules import experiments
from horus_rules.agents import optimize
from horus_rules.agents.campaign import Attempt
from horus_rules.agents.kernels import REFERENCE
from horus_rules.cli.verify import listening

AGENT = 'model = "scripted"\nrun-code = true\nproposals = 4\n'
# Each engine's loop over the layers: its file, its text, the same work, and a fifth of it.
LOOPS = {
    "vllm": (
        "model_executor/models/llama.py",
        "islice(self.layers, self.start_layer, self.end_layer),",
        "list(self.layers)[self.start_layer : self.end_layer],",
        "islice(self.layers, self.start_layer, self.end_layer // 5),",
    ),
    "sglang": (
        "srt/models/llama.py",
        "AuxHiddenStateList()\n        for i in range(self.start_layer, self.end_layer):",
        "AuxHiddenStateList()\n        for i in list(range(self.start_layer, self.end_layer)):",
        "AuxHiddenStateList()\n        for i in range(self.start_layer, self.end_layer // 5):",
    ),
}
SHAPES = [{"m": 1, "n": 576, "k": 576, "dtype": "fp32"}]  # attention's output, in a decode step
_JUDGED = ("screened out", "refuted", "open", "kept")


def script(engine: Engine) -> list[Call]:
    file, old, same, less = LOOPS[engine]
    kernel = {"template": "skinny_gemm", "shapes": SHAPES}
    return [
        ("search_source", {"text": old.splitlines()[-1].strip(), "path": file}),
        proposing("patch", FINDING, "harmless", edits=[{"file": file, "old": old, "new": same}]),
        proposing("patch", FINDING, "fewer layers", edits=[{"file": file, "old": old, "new": less}]),
        ("read_template", {"name": "skinny_gemm"}),
        proposing("kernel", FINDING, "wrong kernel", **kernel, source=WRONG_KERNEL, check=False),
        proposing("kernel", FINDING, "right kernel", **kernel, source=RIGHT_KERNEL, check=False),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=list(LOOPS))
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    if not (ENGINES / "kernels/installed").exists():
        subprocess.run([CPU_ENGINE, "install", "kernels"], check=True)
    os.environ[REFERENCE] = "1"
    installed, pilot = state_of(args.engine), write_model_pilot(args.engine, args.folder, AGENT)
    with listening() as listener:
        campaign = optimize(pilot, listener, model=once(*script(args.engine)))

    notebook = experiments.Notebook(args.folder / experiments.NOTEBOOK_NAME)
    tried = {each.proposal.name: each for each in campaign.attempts if each.proposal.author == "model"}
    if len(tried) < 4:
        sys.exit(f"Only {len(tried)} proposals reached the lab. {campaign.consultations or campaign.stopped}")

    def ran(attempt: Attempt) -> bool:
        runs = notebook.runs(attempt.experiment) if attempt.experiment else []
        return attempt.outcome in _JUDGED and any(run.logged for run in runs if run.arm == "candidate")

    changed, wrong = tried["fewer layers"], tried["wrong kernel"]
    claims = {
        "the harmless patch ran, and was judged": ran(tried["harmless"]),
        "the patch that changes answers looked faster": (changed.screened or 0) > 1,
        "and the gate rejected it": changed.outcome == "rejected" and "answers" in changed.reason,
        "the checker rejected the wrong kernel": "checker rejected" in wrong.reason and not wrong.experiment,
        "the right kernel's package was called, and judged": ran(tried["right kernel"]),
        "the installed engine is unchanged": state_of(args.engine) == installed,
    }
    for name, attempt in tried.items():
        print(f"{name}: {attempt.outcome}. {attempt.reason}")
    for claim, holds in claims.items():
        print(f"{'yes' if holds else 'NO '}  {claim}")
    print(f"{campaign.starts} starts")
    sys.exit(not all(claims.values()))


if __name__ == "__main__":
    main()
