import json

import numpy as np
from pytest import approx

from horus_rules.lab.load import LoadResult, Workload, prepare, write_timings
from horus_rules.lab.load.sharing import shared_prefix_share
from horus_rules.lab.load.workload import Conversation


def share_of(**workload):
    return shared_prefix_share(prepare(Workload(requests=16, input_tokens=120, **workload)).conversations)


def test_each_prefix_is_computed_once():
    assert share_of() == 0
    assert share_of(shared_prefix=96) == approx(15 * 96 / (16 * 120))
    assert share_of(shared_prefix=96, prefixes=4) == approx(12 * 96 / (16 * 120))


def test_chats_share_their_system_prompt():
    system = {"role": "system", "content": "s" * 399}
    chats = [Conversation(messages=(system, {"role": "user", "content": c * 400})) for c in "ab"]
    assert shared_prefix_share(chats) == approx(0.25)


def test_adapters_share_nothing():
    prompt = np.arange(8, dtype=np.int32)
    assert shared_prefix_share([Conversation(prompt=prompt, model=name) for name in "ab"]) == 0


def test_the_timings_file_holds_it(tmp_path):
    write_timings(LoadResult(shared_prefix_share=0.75), tmp_path / "client.jsonl")
    assert json.loads((tmp_path / "client.jsonl").read_text())["shared_prefix_share"] == 0.75
