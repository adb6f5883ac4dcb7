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


def test_only_fp8_on_sm_80_is_refused(compiled):
    refusals = {line["refused"].partition(": ")[2] for line in compiled if "refused" in line}
    assert refusals == {"sm_80 has no fp8; it takes sm_89"}
