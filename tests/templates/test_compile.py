"""Launchers run here on tensors that have no values, which shows that none reads a value on the host."""

import json
import os
import subprocess
import sys

import pytest

from .harness import ON_ONE_GPU, ROOT


@pytest.fixture(scope="module")
def compiled():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.templates.compiling", "--quick"]
    return [
        json.loads(line) for line in subprocess.check_output(command, cwd=ROOT, env=environment).splitlines()
    ]


@pytest.mark.parametrize("arch", [80, 90, 100])
@pytest.mark.parametrize("name", ON_ONE_GPU)
def test_defaults_compile_with_no_spills(compiled, name, arch):
    kernels = [
        line for line in compiled if (line["template"], line["arch"]) == (name, arch) and "kernel" in line
    ]
    assert kernels
    assert [line for line in kernels if line["spilled_bytes"] or not line["registers"]] == []


@pytest.mark.parametrize(
    ("kernel", "trait"),
    [
        ("_rms_norm_scale_quant", "wide reads"),
        ("_silu_mul_quant", "wide reads"),
        ("_fused_rope_store_kv", "wide reads"),
        ("_top_k_summaries", "wide reads"),
        ("_skinny_gemm", "reads ahead"),
        ("_decode_attention", "reads ahead"),
        ("_moe_gemm", "reads ahead"),
    ],
)
def test_memory_is_read_16_bytes_at_a_time(compiled, kernel, trait):
    """One mask that the compiler cannot see through would lose this, and most of the speed, in silence."""
    assert {trait in line["has"] for line in compiled if line.get("kernel") == kernel} == {True}


def test_none_is_refused(compiled):
    assert [line for line in compiled if "refused" in line] == []
