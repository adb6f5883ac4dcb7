"""Starts of a synthetic model, with no socket."""

import asyncio
import json
from functools import cache
from pathlib import Path

from fixtures.fake_scores import answer
from horus_rules.lab.capture.server import Server
from horus_rules.lab.quality import Quality, is_wanted, prepare, probe

SMALL = Quality(
    prompts=8,
    prompt_tokens=32,
    output_tokens=32,
    long_prompts=3,
    long_tokens=160,
    generated_questions=24,
    accuracy_margin="20%",
)
ORDER = ("control", "candidate", "candidate", "control", "control", "candidate")


class FakeServer(Server):
    def __init__(self, engine="vllm", fault=None, context=4096):
        super().__init__("http://fake.invalid", Path("fake"), None)
        self.engine, self.fault, self.context = engine, fault, context

    async def ask(self, route, timeout, body=None, key=None):
        if route == "/v1/models":
            return 200, json.dumps({"data": [{"id": "fake", "max_model_len": self.context}]})
        return 200, json.dumps(answer(self.engine, route, body, self.fault))


def take(server, arm, quality=SMALL, earlier=(), progress=lambda _: None):
    return asyncio.run(probe(server, server.engine, arm, prepare(quality), earlier, 10, progress))


@cache
def probes_of(fault=None, engine="vllm", quality=SMALL, order=ORDER, control_fault=None, context=4096):
    servers = {"control": FakeServer(engine, control_fault), "candidate": FakeServer(engine, fault, context)}
    probes = []
    for arm in order:
        if is_wanted(arm, probes):
            probes.append(take(servers[arm], arm, quality, probes))
    return probes


def outcomes(gate):
    return {check.name: check.outcome for check in gate.checks}
