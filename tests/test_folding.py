"""What the graph settles needs no SQL. `tests/oracle` checks that the answers stay right."""

import gc
import weakref
from unittest.mock import Mock

import pytest

from horus_rules import HorusError
from horus_rules.diagnose.analysis import Analysis, Subject
from horus_rules.diagnose.pipeline import load_program
from tests.rule_files import norms_trace
from tests.traces import GEMM, Trace, asking, graph_of


@pytest.mark.parametrize(
    ("expression", "value", "statements"),
    [
        ("count(samples) + count(k for d in devices for k in d.copies)", 0, 0),
        ('any(k.duration > 1us for k in kernels if k.family == "moe" or "flash" in k.name)', False, 0),
        ("run.window / 2 if run.engine is None else covered(kernels)", 50_000, 0),
        ("count(servers) > 0 and covered(kernels) > 0", False, 0),
        ("count(k for k in kernels if k.in_graph)", 0, 0),
        ('covered(k for k in kernels if k.family == "norm")', 10_000, 2),  # one makes the table
    ],
)
def test_only_what_is_open_is_asked(tmp_path, expression, value, statements):
    analysis = Analysis(graph_of(norms_trace(tmp_path / "t.json", [10])), load_program([]))
    store = analysis.evaluator.store
    store.rows = Mock(wraps=store.rows)
    for _ in range(2):
        assert Subject(analysis, trusting=True).values(analysis.program.check_query(expression)) == [value]
    assert store.rows.call_count == statements


@pytest.mark.parametrize("name", ["x'); DROP TABLE kernels; --", "a\0b", "{0}\\\n\u00a0"])
def test_the_only_name_stays_text(tmp_path, name):
    trace = Trace()
    trace.kernel(name, 1000, 5)
    assert asking(trace.write(tmp_path / "t.json"))("[k.name for k in kernels]") == [name]


def test_a_pattern_that_many_names_match(tmp_path):
    trace = Trace()
    for number in range(150):
        trace.kernel(f"{GEMM}_{number}", 1000 + number, 1)
    ask = asking(trace.write(tmp_path / "t.json"))
    assert [ask(f'count(k for k in kernels if matches(k.name, "{p}"))') for p in ("_[0-9]+$", "7$")] == [
        150,
        15,
    ]


def test_numbers_beyond_a_float(tmp_path):
    ask = asking(norms_trace(tmp_path / "t.json"))
    assert ask("9007199254740993 + 2") == 2**53 + 3
    assert ask("sum(4_000_000_000_000_000_000 for k in kernels) / 1e18") == 24
    assert ask(" * ".join(["1e18"] * 18)) is None
    with pytest.raises(HorusError, match="grew too large"):
        ask("9_000_000_000_000_000_000 + 9_000_000_000_000_000_000")


def test_a_condition_keeps_a_device_from_a_range_too_long(tmp_path):
    ask = asking(norms_trace(tmp_path / "t.json"))
    assert ask("[count(range(0, 2 + d.rank * 1e9)) for d in devices if d.rank == 0]") == [2]


def test_two_runs_keep_their_own_tables(tmp_path):
    one, other = (asking(norms_trace(tmp_path / f"{n}.json", [n])) for n in (10, 20))
    assert [ask("min(k.duration for k in kernels)") for ask in (one, other)] == [10_000, 20_000]
    assert one("max(k.duration for k in kernels)") == 90_000


def test_a_graph_goes_with_its_analysis(tmp_path):
    analysis = Analysis(graph_of(norms_trace(tmp_path / "t.json")), load_program([]))
    gc.disable()
    try:
        assert Subject(analysis).values(analysis.program.check_query("count(kernels)")) == [6]
        graph = weakref.ref(analysis.graph)
        del analysis
        assert graph() is None
    finally:
        gc.enable()
