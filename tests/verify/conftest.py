import sys

import pytest

from horus_rules.lab.capture import drive, run
from horus_rules.lab.verify import trial
from tests.conftest import ROOT


@pytest.fixture(autouse=True)
def in_its_own_folder(monkeypatch, tmp_path):
    for module in (drive, run, trial):
        monkeypatch.setattr(module, "SETTLE_S", 0.01)
    monkeypatch.setitem(sys.modules, "pynvml", None)
    monkeypatch.setenv("HORUS_LOCKS", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # the machine's own GPUs are not the tests' to lock
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def untimed(monkeypatch):
    """Throughput is 100 tokens/s for each request of the limit, so that no result rests on the clock."""
    measure = trial.Trial._level

    async def by_the_limit(self, *arguments):
        rate = 100 * int(self.run.served.effective["max_num_seqs"]) * (1 + self.run.number / 10_000)
        return (await measure(self, *arguments)).model_copy(
            update={"whole_run": rate, "steady": None, "warnings": []}
        )

    monkeypatch.setattr(trial.Trial, "_level", by_the_limit)
