"""Each limit gives a refusal that names it. Most are lowered here, so that the inputs can be small."""

import gzip
import tracemalloc

import pyarrow as pa
import pytest

from horus_rules import limits
from horus_rules.errors import InputError
from horus_rules.ingest.readers import chrome_json
from horus_rules.settings import read_settings
from horus_rules.units import format_bytes
from tests.conftest import ROOT
from tests.records.reading import read_written
from tests.records.test_server_logs import launch
from tests.traces import graph_of

MIB = limits.MIB
EVENT = '{"ph": "X", "cat": "cpu_op", "name": "a", "pid": %d, "tid": 1, "ts": 1, "dur": 1}'
OPENING = '{"traceEvents": [' + EVENT % 1
REFUSED = {
    "an endless event": (lambda: OPENING + ', {"name": "' + "a" * 3 * MIB, "one event is over the limit"),
    "an endless list in one": (lambda: OPENING + ', {"a": [' + '{"b": 1}, ' * 300_000, "one event is over"),
    "an endless trailer": (
        lambda: OPENING + '], "a": [' + '{"b": 1}, ' * 300_000,
        "after the events is over",
    ),
    "an endless header": (lambda: '{"a": "' + "a" * 3 * MIB, "not a profiler trace"),
    "a deep event": (lambda: OPENING + ', {"a": ' + "[" * 10**5 + "]" * 10**5 + "}]}", "nested too deeply"),
    "endless names": (lambda: OPENING + ", {" + '"name": "' * 50_000 + "}]}\n]", "damaged"),
    "many processes": (lambda: f"[{', '.join(EVENT % pid for pid in range(2049))}]", "2,048 processes"),
    "an endless line": (lambda: launch() + "a" * 3 * MIB, "one line is over the limit"),
    "endless metrics": (lambda: "# TYPE vllm:a gauge\n" * 100_000, "it is over the limit"),
    "a deep result": (
        lambda: '{"completed": 1, "total_output_tokens": 1, "output_throughput": ' + "[" * 10**5,
        "nested too deeply",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_passes_a_limit_is_refused(tmp_path, monkeypatch, case):
    for name in ("EVENT_BYTES", "HEADER_BYTES", "LINE_BYTES", "DOCUMENT_BYTES"):
        monkeypatch.setattr(limits, name, MIB)
    monkeypatch.setattr(chrome_json, "CHUNK_BYTES", MIB // 2)
    make, cause = REFUSED[case]
    (tmp_path / "input").write_text(make())
    with pytest.raises(InputError, match=cause):
        graph_of(tmp_path / "input")


@pytest.mark.parametrize("opening", [b"# TYPE vllm:a gauge\n", OPENING.encode()], ids=["metrics", "trace"])
def test_a_bomb_is_refused_in_little_memory(tmp_path, opening):
    """It unpacks to 64 GiB, and meets the real limits."""
    first, spaces = (pa.compress(data, "zstd", asbytes=True) for data in (opening, b" " * 8 * MIB))
    (tmp_path / "input").write_bytes(first + spaces * 8192)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"over 500 times its size|one event is over"):
            graph_of(tmp_path / "input")
        assert tracemalloc.get_traced_memory()[1] < 200 * MIB
    finally:
        tracemalloc.stop()


def test_a_small_file_may_be_packed_as_tightly_as_it_likes(tmp_path):
    (tmp_path / "input").write_bytes(gzip.compress((OPENING + " " * 4 * MIB + "]}").encode()))
    assert len(graph_of(tmp_path / "input")["spans"]) == 1


def test_deep_settings_and_long_lines_in_a_log_are_passed_over(tmp_path):
    deep = "'a': " + "{'a': " * 1200 + "1" + "}" * 1200
    (facts,) = read_written(tmp_path, launch(f"'max_num_seqs': 8, {deep}") + "(x" * 200_000 + "pid=\n")
    assert facts.requested["max_num_seqs"] == "8"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a." * 30_000 + "a = 1", "nested too deeply"),
        ("a = " + "[" * 30_000, "nested too deeply"),
        ("a = " + "9" * 30_000, "too long a number"),
        ("#" * 5 * MIB, "over the limit of 4 MiB"),
        ("version = 1".encode("utf-16-le").decode(), "UTF-16 with no byte-order mark"),
    ],
    ids=lambda text: text[:9],
)
def test_typed_files(tmp_path, text, cause):
    (tmp_path / "horus.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_settings(tmp_path / "horus.toml")


def test_the_docs_give_each_limit():
    table = (ROOT / "docs/damaged-input.md").read_text().partition("## Limits")[2]
    for name, value in vars(limits).items():
        if name.isupper() and name != "MIB":
            assert (format_bytes(value) if value >= MIB else f"{value:,}") in table, name
