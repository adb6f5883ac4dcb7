import sys

import psutil
import pytest

from horus_rules.lab.kernels.harness.crew import Crew
from horus_rules.lab.kernels.harness.records import Fault

WORKER = """
import json, os, sys, time
print('{"answer": "ready"}', flush=True)
for line in sys.stdin:
    exec(json.loads(line)["action"])
    print(json.dumps({"answer": os.getpid()}), flush=True)
"""


@pytest.mark.parametrize(
    ("action", "reason", "detail"),
    [
        ("time.sleep(600)", "hangs", "no answer in 0.2 s"),
        ("print('{', end='', flush=True); time.sleep(600)", "hangs", "no answer"),
        ("os.kill(os.getpid(), 9)", "crashes", "signal 9"),
        ("sys.exit('out of luck')", "crashes", "status 1: out of luck"),
        ("print('[]', flush=True); time.sleep(600)", "crashes", "answered b'[]'"),
        ("sys.exit(3) if sys.argv[1] == '1' else time.sleep(600)", "crashes", "status 3"),
    ],
)
def test_a_crew_that_goes_wrong_is_ended_and_replaced(action, reason, detail):
    crew = Crew([sys.executable, "-IS", "-c", WORKER], ranks=2, patience=60)
    before = crew.ask("pass")
    crew.patience = 0.2 if reason == "hangs" else 60
    with pytest.raises(Fault) as raised:
        crew.ask(action)
    assert raised.value.reason == reason and detail in raised.value.detail
    assert not any(map(psutil.pid_exists, before))

    crew.patience = 60
    assert len({*before, *crew.ask("pass")}) == 4
    crew.close()


def test_a_crew_has_only_the_variables_that_it_is_given(monkeypatch):
    monkeypatch.setenv("A_SECRET", "1")
    crew = Crew([sys.executable, "-IS", "-c", WORKER], ranks=1, patience=60, environment={"GIVEN": "1"})
    assert crew.ask("assert 'GIVEN' in os.environ and 'A_SECRET' not in os.environ")
    crew.close()
