"""These tests need only a GPU, torch, triton and pytest. `python -m benchmarks.kernels` runs them."""

from importlib.util import find_spec

import pytest

from benchmarks.bare_harness import KERNELS, Rig

if not find_spec("torch") or not find_spec("triton"):
    collect_ignore_glob = ["*"]


@pytest.fixture(scope="session")
def rig():
    with Rig(KERNELS, patience=120, seed=1) as rig:
        if not rig.machine.gpu:
            pytest.skip("there is no NVIDIA GPU")
        yield rig
