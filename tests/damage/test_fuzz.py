"""Each parser gives an answer or a clear error, whatever it is fed. HORUS_FUZZ_ROUNDS runs it longer."""

import os
import traceback
from random import Random

import pytest

from fixtures.synthetic import Scenario, simulate, write_nsight
from horus_rules.diagnose import server_totals, totals
from horus_rules.errors import HorusError
from horus_rules.graph.window import Window
from horus_rules.lab.load import Workload, prepare
from horus_rules.lab.quality.question_file import read_questions
from horus_rules.lab.verify.pilot import read_pilot
from horus_rules.settings import read_settings
from horus_rules.units import parse_bytes, parse_duration, parse_share
from tests.damage import seeds
from tests.damage.mutations import mutated, mutated_database
from tests.traces import graph_of

ROUNDS = int(os.environ.get("HORUS_FUZZ_ROUNDS", "8"))


def load(path):
    graph = graph_of(path, window="auto")
    for device in totals.devices(graph):
        assert sum(device.ledger_ns.values()) == device.focus.window_ns >= device.focus.busy_ns >= 0
    for describe in (server_totals.servers, server_totals.benchmarks, server_totals.figures):
        for part in describe(graph):
            part.model_dump_json()


def typed(parse):
    return lambda path: parse(path.read_bytes().decode(errors="surrogateescape"))


# Far quicker than loading a graph, so these get more rounds.
QUICK = {
    "workload": (lambda: seeds.WORKLOAD, lambda path: prepare(Workload(file=path))),
    "questions": (lambda: seeds.QUESTIONS, read_questions),
    "pilot": (lambda: seeds.documented("pilot.md"), read_pilot),
    "settings": (lambda: seeds.documented("settings.md"), read_settings),
    "duration": (lambda: "1.5ms", typed(parse_duration)),
    "size": (lambda: "4 GiB", typed(parse_bytes)),
    "share": (lambda: "5%", typed(parse_share)),
    "window": (lambda: "1.5s:2s", typed(Window.parse)),
}


def fuzz(path, seed, parse, rounds, mutate=mutated):
    path.write_bytes(seed)
    parse(path)
    faults = {}
    for number in range(rounds):
        path.unlink()  # some file systems flush a file that is written over
        path.write_bytes(mutate(seed, Random(f"{len(seed)} {number}")))
        try:
            parse(path)
        except HorusError as error:
            assert str(error)
        except Exception as error:
            ours = [f for f in traceback.extract_tb(error.__traceback__) if "horus_rules" in f.filename]
            place = f"{ours[-1].filename}:{ours[-1].lineno}" if ours else "this test"
            faults.setdefault(place, f"round {number}, {place}: {error!r:.150}")
    if faults:
        pytest.fail("\n".join(faults.values()), pytrace=False)


@pytest.mark.parametrize("kind", seeds.INPUTS)
def test_inputs(tmp_path, kind):
    fuzz(tmp_path / "input", seeds.INPUTS[kind]().encode(), load, ROUNDS)


def test_a_packed_input(tmp_path):
    fuzz(tmp_path / "input", seeds.PACKED, load, ROUNDS)


def test_a_database(tmp_path):
    seed = write_nsight(simulate(Scenario(decode_steps=8, layers=2)), tmp_path / "seed").read_bytes()
    fuzz(tmp_path / "input", seed, load, ROUNDS // 2, mutated_database)


@pytest.mark.parametrize("kind", QUICK)
def test_what_users_type(tmp_path, kind):
    seed, parse = QUICK[kind]
    fuzz(tmp_path / "input.toml", seed().encode(), parse, 5 * ROUNDS)


@pytest.mark.parametrize(
    ("kind", "old", "new", "cause"),
    [
        ("topology", "GPU1", "GPU" + "9" * 5000, "too large"),
        ("sglang log", "#new-token: 30", "#new-token: " + "9" * 400, "too large"),
        ("metrics table", "1770000001", "1e30", "too large"),
        ("flags", '"vllm"', '"other"', "not vLLM or SGLang"),
    ],
    ids=lambda text: text[:14],
)
def test_what_longer_runs_have_found(tmp_path, kind, old, new, cause):
    (tmp_path / "input").write_text(seeds.INPUTS[kind]().replace(old, new))
    with pytest.raises(HorusError, match=cause):
        load(tmp_path / "input")


def test_half_a_surrogate_pair_is_replaced(tmp_path):
    (tmp_path / "input").write_text(seeds.INPUTS["benchmark"]().replace('"m"', r'"\ud800 \ud83d\ude00"'))
    assert "\ufffd \U0001f600" in graph_of(tmp_path / "input").texts
