"""Gives the quality gate harmless changes and planted faults on a real engine, on the CPU.

python -m benchmarks.quality_gate [vllm|sglang] [--record FOLDER]
"""

import argparse
import asyncio
import gzip
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from pydantic import TypeAdapter

from fixtures import decode_fault, worse_model
from fixtures.real_engine import ENGINES, TIMEOUT_S, Engine, install, serve
from horus_rules.lab.capture.server import Server
from horus_rules.lab.quality import Probe, Quality, judge, prepare, probe
from horus_rules.lab.statistics import Arm

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Small, for a CPU. Only the margin on accuracy is wider than the default, since there are so few questions.
QUALITY = Quality(
    prompts=8,
    prompt_tokens=48,
    output_tokens=32,
    long_prompts=2,
    long_tokens=192,
    generated_questions=32,
    accuracy_margin=0.3,
)


@dataclass(frozen=True)
class Case:
    name: str
    expected: dict[str, str]  # outcomes, of the "gate" and of checks
    flags: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    folder: Path = Path()  # where it starts


def cases(engine: Engine, scratch: Path) -> Iterator[Case]:
    if engine == "sglang":
        yield Case("batch-size", {"gate": "pass"}, ["--max-running-requests", "3"])
        return
    yield Case("batch-size", {"gate": "pass"}, ["--max-num-seqs", "3", "--max-num-batched-tokens", "64"])

    decode_fault.install(scratch / "plugin")
    expected = {"gate": "fail", "prefill": "pass", "decode": "fail"}
    yield Case("decode-fault", expected, environment={"PYTHONPATH": str(scratch / "plugin")})

    # A folder with the model's name is found before the model itself.
    command = [f"{ENGINES}/vllm/venv/bin/python", "-P", worse_model.__file__, MODEL, f"{scratch}/{MODEL}"]
    made = subprocess.run(
        command, stdout=subprocess.PIPE, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    print(
        "By transformers, perplexity rose by {rise:.2%} on {tokens} tokens".format(**json.loads(made.stdout))
    )
    yield Case("worse-model", {"gate": "fail", "prefill": "fail"}, folder=scratch)


@contextmanager
def started(engine: Engine, case: Case, scratch: Path) -> Iterator[Server]:
    log = scratch / f"{case.name}.log"
    with (
        patch.dict(os.environ, case.environment, VLLM_ENABLE_V1_MULTIPROCESSING="0"),  # starts sooner
        chdir(case.folder),
        serve(engine, case.flags, log) as port,
    ):
        yield Server(f"http://127.0.0.1:{port}", scratch, None)


def take(server: Server, engine: Engine, arm: Arm, earlier: list[Probe]) -> list[Probe]:
    start = time.monotonic()
    taken = asyncio.run(probe(server, engine, arm, prepare(QUALITY), earlier, TIMEOUT_S, lambda _: None))
    print(f"Probed the {arm} in {time.monotonic() - start:.0f} s", file=sys.stderr)
    return [*earlier, taken]


def main(engine: Engine, record: Path | None) -> bool:
    """The candidates share the two starts of the control."""
    install(engine)
    control, runs, as_expected = Case("control", {}), [], True
    with TemporaryDirectory() as name:
        scratch = Path(name)
        with started(engine, control, scratch) as server:
            reference = take(server, engine, "control", [])
        for case in cases(engine, scratch):
            with started(engine, case, scratch) as server:
                runs.append((case, take(server, engine, "candidate", reference)))
        with started(engine, control, scratch) as server:
            runs = [(case, take(server, engine, "control", earlier)) for case, earlier in runs]

    for case, probes in runs:
        gate = judge(probes, QUALITY)
        outcomes = {"gate": gate.outcome} | {check.name: check.outcome for check in gate.checks}
        as_expected &= (is_right := case.expected.items() <= outcomes.items())
        print(f"\n{case.name}: {gate.outcome}{'' if is_right else ', NOT AS EXPECTED'}. {gate.reason}")
        for check in gate.checks:
            print(f"  {check.name:20}{check.outcome:10}{check.summary}")
        if record:
            text = TypeAdapter(list[Probe]).dump_json(probes)
            (record / f"{engine}-{case.name}.json.gz").write_bytes(gzip.compress(text, mtime=0))
    return as_expected


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["vllm", "sglang"], nargs="?", default="vllm")
    parser.add_argument("--record", type=Path, metavar="FOLDER", help="keep the probes there")
    sys.exit(not main(**vars(parser.parse_args())))
