import json

import pytest

from horus_rules.agents.replies import bounded_json, bounded_text

AWKWARD = {
    "escapes": '"\n\0' * 2000,
    "no numbers": [float("nan"), float("inf")] * 500,
    "nested": [[list(range(30))] * 30] * 5,
    "long key": {"k" * 5000: 1},
    "many keys": dict.fromkeys(range(500), "value"),
    "many places": {"p" * 80 + str(key): [0] * 300 for key in range(9)},
    "its own cut": {"cut": ["\udcff"] * 900},
}


def refuse(constant):
    raise ValueError(constant)


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data_gives_valid_json_within_the_limit(name):
    reply = bounded_json(AWKWARD[name], limit=1000)
    assert json.loads(reply.encode(), parse_constant=refuse)["cut"]["left_out"] and len(reply) <= 1000


def test_what_fits_is_left_as_it_is():
    data = {"value": [{"name": "é" * 500, "time": 1.5}], "unit": None}
    assert json.loads(bounded_json(data)) == data and bounded_text("a\nb") == "a\nb"


def test_a_cut_list_keeps_whole_rows_and_says_how_many_are_missing():
    rows = [{"a": number, "b": "x"} for number in range(5000)]
    reply = json.loads(bounded_json(rows, "Use top.", 1000))
    kept = len(reply["value"])
    assert kept > 30 and reply["value"] == rows[:kept]
    assert reply["cut"] == {"left_out": [f"value: {5000 - kept:,} of 5,000 items"], "narrow": "Use top."}


def test_data_that_no_cut_can_fit_gives_its_start():
    wide = {str(key): {str(inner): 1 for inner in range(50)} for key in range(50)}
    reply = json.loads(bounded_json(wide, limit=1000))
    assert reply["start"].startswith('{"0":{"0":1,') and reply["cut"]["left_out"]


def test_text_is_cut_between_lines_at_either_end():
    text = "\n".join(f"line {number:04}" for number in range(1000))
    start, _, note = bounded_text(text, "Ask less.", 1000).rpartition("\n")
    assert text.startswith(start + "\n")
    assert note == f"[Cut: the last {len(text) - len(start):,} of 9,999 characters are left out. Ask less.]"
    note, _, end = bounded_text(text, limit=1000, keep_end=True).partition("\n")
    assert text.endswith("\n" + end) and "the first" in note and len(note + end) < 1000
    assert len(bounded_text("\udcff" * 5000, limit=1000).encode()) == 1000
