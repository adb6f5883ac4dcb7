from contextlib import nullcontext

import pytest

from fixtures.real_engine import ENGINES
from horus_rules.lab.kernels.rigging import open_rig


@pytest.fixture(scope="session")
def torch_python():
    python = ENGINES / "kernels/venv/bin/python"
    assert python.exists(), "run `make test-kernels`, which installs torch and triton"
    return python


@pytest.fixture(scope="session")
def rig(torch_python):
    with open_rig(torch_python, seed=1) as rig:
        yield rig


@pytest.fixture
def cli_on_the_rig(cli, rig, monkeypatch):
    """Saves importing torch again."""
    monkeypatch.setattr("horus_rules.lab.kernels.rigging.open_rig", lambda *_: nullcontext(rig))
    return cli
