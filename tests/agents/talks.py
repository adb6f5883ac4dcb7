"""A specialist's briefing on a real capture, with a tiny synthetic package for the engine's source."""

import json
import os
from dataclasses import replace
from functools import cache

from fixtures import scripted_model
from horus_rules import api
from horus_rules.agents import kernels
from horus_rules.agents.briefing import Briefing
from horus_rules.agents.model import consult
from horus_rules.agents.workshop import Workshop
from horus_rules.diagnose.report import Finding
from horus_rules.engines.serving import ENGINES
from horus_rules.lab.verify.command import Command
from horus_rules.lab.verify.pilot_agent import AgentTable
from horus_rules.masking import Masker
from horus_rules.settings import Settings
from tests.conftest import ROOT

CAPTURE = ROOT / "fixtures/captures/vllm"
SECRET = "correct-horse-battery"
FINDING = Finding(
    rule="slow", area="host", title="Slow", message="Steps are slow.", bound=0.3, basis="measured",
    confidence="high", ranks=[], evidence=[], remedies=[],
)  # fmt: skip
FLAGS = """max-num-seqs max-num-batched-tokens kv-cache-dtype attention-backend cudagraph-capture-sizes host
middleware worker-cls config download-dir otlp-traces-endpoint spec-model max-model-len data-parallel-backend
all2all-backend"""
SWITCHES = "enforce-eager trust-remote-code enable-log-requests"
PACKAGE = {
    "__init__.py": "",
    "engine/arg_utils.py": "\n        ".join(
        [
            "class EngineArgs:\n    def add_cli_args(parser):",
            *(f'parser.add_argument("--{name}")' for name in FLAGS.split()),
            *(f'parser.add_argument("--{name}", action="store_true")' for name in SWITCHES.split()),
            'parser.add_argument("--block-size", default=16)',
            "groups = get_kwargs(VllmConfig)",
            'parser.add_argument("--speculative-config", **groups["speculative_config"])',
        ]
    ),
    "config/vllm.py": """
class SpeculativeConfig:
    method: str = None
    model: str = None
class VllmConfig:
    speculative_config: SpeculativeConfig = None
""",
    "envs.py": """table = {
    "VLLM_USE_DEEP_GEMM": lambda: os.getenv("VLLM_USE_DEEP_GEMM", "1"),
    "VLLM_PLUGINS": lambda: os.getenv("VLLM_PLUGINS"),
    "LD_PRELOAD": lambda: os.getenv("LD_PRELOAD"),
}""",
    "step.py": f'def step(ids):\n    token = ids[0]\n    return token\nPASSWORD = "hunter2"  # {SECRET}\n',
    "entrypoints/server.py": "usage = 1\n",
}


@cache
def report():
    return api.check(CAPTURE, settings=Settings(select=["request_limit"]))


def write_package(folder):
    for name, text in PACKAGE.items():
        (folder / "vllm" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "vllm" / name).write_text(text)
    return folder / "vllm"


def briefing_in(folder, **changes):
    command = "vllm serve m --host 127.0.0.1 --enforce-eager --speculative-config.method=ngram"
    workshop = changes.get("workshop") or Workshop(ENGINES["vllm"], None, dict(os.environ), 60)
    briefing = Briefing(
        area="host",
        round=1,
        findings=[FINDING],
        report=report(),
        capture=CAPTURE,
        options={},
        command=Command(words=command.split()),
        source=write_package(folder),
        patches=[],
        attempts=[],
        workshop=workshop,
        check_kernel=lambda kernel: kernels.check_kernel(kernel, workshop, folder),
        masker=Masker([SECRET]),
        vet=lambda proposal: None,
        vet_code=lambda title, code: None,
    )
    return replace(briefing, **changes)


def proposing(kind, **arguments):
    return scripted_model.proposing(kind, **{"finding": "slow", "title": "A try"} | arguments)


def talk(briefing, folder, *calls, **table):
    """One call a turn. Returns the advice, and what each call was answered."""
    table = AgentTable.model_validate({"model": "scripted", "turns": 99, "tokens": 10**8} | table)
    advice = consult(briefing, table, folder, scripted_model.scripted(lambda situation: calls))
    return advice, [entry["text"] for entry in transcript(folder, advice) if entry.get("kind") == "result"]


def transcript(folder, advice):
    return transcript_of(folder, advice.consultation)


def transcript_of(folder, consultation):
    return [json.loads(line) for line in (folder / consultation.transcript).read_text().splitlines()]
