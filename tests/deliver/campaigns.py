"""A synthetic campaign with raw timings and logs, and with one of each kind of proposal."""

import json
from pathlib import Path

from horus_rules.agents import kernels
from horus_rules.agents.campaign import Consultation
from horus_rules.agents.changes import Change
from horus_rules.ingest.records.client import Run, Timing
from horus_rules.lab.load import LoadResult
from horus_rules.lab.load.result import encode_timings
from horus_rules.lab.overlay import Edit, proof_of
from horus_rules.lab.verify.figures import level_of
from horus_rules.lab.verify.runner import Runner
from horus_rules.units import SECOND
from tests.agents.world import Deployment, finding, remedy

EDIT = Edit(file="model.py", old="REPLY_S = 0.02", new="REPLY_S = 0.0")
CALLS = "horus_rms_norm: calls to the kernel: 2 (0 captured in graphs); to the engine's operator: 0"
READY = "INFO:     Application startup complete."


def load_at(rate, waves=4, width=2, tokens=4):
    """A closed loop that makes this many tokens a second."""
    gap = round(width / rate * SECOND)
    timings = [
        Timing(
            **{"id": str(at), "conversation": at, "turn": 0, "replica": 0, "model": "model"},
            sent=(sent := SECOND + at // width * tokens * gap),
            end=sent + tokens * gap,
            gaps=[gap] * tokens,
            input_tokens=4,
            output_tokens=tokens,
            fixed_tokens=tokens,
        )
        for at in range(waves * width)
    ]
    return LoadResult(Run(start=SECOND, end=timings[-1].end, concurrency=width), timings, {}, 0)


def with_raw_data(monkeypatch, logged=lambda command: ""):
    """Each made-up run gets the timings that give its speed, and a log."""
    end = Runner._end

    def end_with_files(runner, run, _):
        rates = [round(level.whole_run, -2) * (1 + run.number % 3 / 50_000) for level in run.levels]
        loads, targets = [*map(load_at, rates)], runner._experiment.design.targets
        end(
            runner,
            run.model_copy(update={"levels": [level_of(load, targets, 0, True) for load in loads]}),
            {f"client-{at}.jsonl": encode_timings(load) for at, load in enumerate(loads, start=1)}
            | {"server.log": logged(run.command).encode()},
        )

    monkeypatch.setattr(Runner, "_end", end_with_files)


def engine_package(folder):
    (package := folder / "vllm").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "model.py").write_text("REPLY_S = 0.02\nFAULT = None\ntoken = ids = None\n")
    return package


def play(monkeypatch, serving="", failure="It died.", said="Nothing more.", **pilot):
    """It keeps a patch and then a flag, after one that fails, a kernel that is idle and one not allowed.

    `serving` is what each server logs once it is ready, and `said` what a model says.
    """
    patch = {"engine": "vllm", "file": EDIT.file, "old": EDIT.old, "new": EDIT.new}
    kernel = {"template": "rms_norm", "arguments": {}}

    def is_patched(flags):
        return "overlays" in flags.get("PYTHONPATH", "")

    def findings(flags):
        if not is_patched(flags):
            return [
                finding("crashes", 0.9, remedy(crash=1)),
                finding("frozen", 0.8, remedy(frozen=1)),
                finding("slow_norm", 0.7, remedy(kernel=kernel), area="kernels"),
                finding("sleeps", 0.5, remedy(patches=[patch]), area="host"),
            ]
        limit = [finding("request_limit", 0.5, remedy(max_num_seqs=4))] * (flags["max_num_seqs"] == "1")
        return [*limit, finding("small", 0.01, remedy(small=1))]

    def speed(flags):
        return 1000 * (2 if is_patched(flags) else 1) * (1.5 if flags["max_num_seqs"] == "4" else 1)

    def package(_kernel, _workshop, folder, name):
        (folder / name / "__pycache__").mkdir(parents=True)
        for file in ("README.md", "kernel.py", "__pycache__/kernel.pyc"):
            (folder / name / file).write_text("key = 1\n")
        return Change(words=("PYTHONPATH={package}",), package=name, proof="calls to the kernel: [1-9]")

    def logged(command):
        proof = proof_of([EDIT]) * is_patched(command.env)
        proof += f"\n{CALLS}" * ("kernels" in command.env.get("PYTHONPATH", ""))
        return f"Loading the model.\n{READY}\n{proof}\n{serving}\n"

    world = Deployment(
        monkeypatch,
        speed,
        findings,
        lambda flags: {"failure": failure} if "crash" in flags else {},
        source=engine_package(Path("site").absolute()),
        optimize='frozen = "--frozen"',
        **pilot,
    )
    with_raw_data(monkeypatch, logged)
    monkeypatch.setattr(kernels, "prepare_kernel", package)
    campaign, folder = world.optimize(), Path("horus-optimize")
    (folder / "talk.jsonl").write_text(json.dumps({"kind": "reply", "text": said}) + "\n")
    (folder / "idle.horus.draft").write_text(f"# {said}\n")
    talk = {"transcript": "talk.jsonl", "rules": ["idle.horus.draft"], "refused": [said], "ended": said}
    campaign.consultations.append(Consultation(round=1, area="host", turns=2, tokens=900, **talk))
    campaign.write(folder)
    return campaign
