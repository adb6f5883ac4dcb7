"""Exported packages in the real engines on a CPU, with each kernel's reference standing in for it."""

import json
import os
import re
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from pytest import approx

from fixtures import real_engine
from horus_rules.lab.kernels.export import export_tuned
from tests.kernels.synthetic import SyntheticRig, tuned

pytestmark = pytest.mark.kernels

MULTIPLIES = [f"m=1 n={n} k={k} dtype=fp32" for n, k in ((960, 576), (576, 576), (3072, 576), (576, 1536))]
LAYERS, TOKENS = 30, 10
PROMPT = "One two three four five six"


def package(folder, engine, template, *shapes):
    tuning = tuned(
        SyntheticRig(lambda *_: 500, [{}]), folder / f"{template}.json", template, *shapes, engine=engine
    )
    return export_tuned(tuning, engine, folder / template).folder


def complete(port, prompt, **options):
    body = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "prompt": prompt, "temperature": 0, "logprobs": 1}
    with closing(HTTPConnection("127.0.0.1", port, timeout=real_engine.TIMEOUT_S)) as connection:
        connection.request(
            "POST", "/v1/completions", json.dumps(body | options), {"Content-Type": "application/json"}
        )
        return json.load(connection.getresponse())["choices"][0]


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_calls_are_counted_and_the_answers_hold(engine, tmp_path, monkeypatch):
    second = {
        "vllm": ("topk_topp_sample", "rows=1 vocabulary=49152"),
        "sglang": ("norm_scale_quant", "rows=1 width=576 group=64 dtype=fp32"),
    }[engine]
    folders = package(tmp_path, engine, "skinny_gemm", *MULTIPLIES), package(tmp_path, engine, *second)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(folders))
    monkeypatch.setenv("HORUS_KERNELS_REFERENCE", "1")

    real_engine.install(engine)
    with real_engine.serve(engine, [], tmp_path / "server.log") as port:
        # Decoding has one row, which is in the table. Scoring the same text has many, and is the engine's.
        ours = complete(port, PROMPT, max_tokens=TOKENS, ignore_eos=True)
        theirs = complete(port, PROMPT + ours["text"], max_tokens=1, echo=True)["logprobs"]

    scored = slice(-TOKENS - 1, -1)
    assert ours["logprobs"]["tokens"] == theirs["tokens"][scored]
    assert ours["logprobs"]["token_logprobs"] == approx(theirs["token_logprobs"][scored], abs=1e-3)
    log = (tmp_path / "server.log").read_text()
    assert f"horus_{second[0]}: attached" in log and "not attached" not in log
    counts = re.findall(r"horus_skinny_gemm: calls to the reference: (\d+) .* operator: (\d+)", log)
    taken, passed_on = map(int, counts[-1])
    assert taken > (TOKENS - 1) * LAYERS * len(MULTIPLIES) / 2  # it logs at each doubling
    assert passed_on >= LAYERS * len(MULTIPLIES)


def test_sglangs_own_layers_reach_the_hooks(tmp_path):
    shapes = {
        "norm_scale_quant": "rows=3 width=256 group=128 residual=true,false",
        "silu_mul_quant": "rows=3 width=256 group=128",
        "rope_kv_write": "rows=3 heads=4 kv_heads=2 head_size=8",
        "skinny_gemm": "m=3 n=192 k=256 dtype=fp8 group=128",
        "decode_attention": "requests=3 context=9 heads=4 kv_heads=2 head_size=8",
    }
    folders = [package(tmp_path, "sglang", *each) for each in shapes.items()]
    real_engine.install("sglang")
    command = [
        real_engine.ENGINES / "sglang/venv/bin/python",
        Path(__file__).with_name("drive_sglang_hooks.py"),
    ]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders), "HORUS_KERNELS_REFERENCE": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
