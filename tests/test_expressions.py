"""What expressions mean."""

import pytest

from horus_rules import HorusError, query
from horus_rules.diagnose.analysis import unit
from horus_rules.diagnose.pipeline import load_program
from tests.traces import GEMM, NORM, QUANT, Trace, asking

NASTY = "x'); DROP TABLE kernels; --"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Device 0 runs [0, 10) [10, 14) [20, 50), and [25, 35) on another stream. Device 1 runs [5, 15)."""
    trace = Trace()
    trace.kernel(NORM, 1000, 10)
    trace.kernel(QUANT, 1010, 4)
    trace.kernel(GEMM, 1020, 30)
    trace.kernel(NASTY, 1025, 10, stream=8)
    trace.device = 1
    trace.kernel(GEMM, 1005, 10)
    return trace.write(tmp_path_factory.mktemp("expressions") / "t.json")


@pytest.fixture(scope="module")
def ask(path):
    return asking(path)


NONE = "(k for k in kernels if false)"
TIMES = "(k.duration for k in kernels)"
NO_TIMES = "(k.duration for k in kernels if false)"
VALUES = [
    ("1.5ms + 500us - 1ns", 1_999_999),
    ("2GiB / 1MiB", 2048),
    ("1 + 2 * -3", -5),
    ("1 < 2 < 2", False),
    ("sum(k.duration for k in kernels)", 64_000),
    ("covered(kernels)", 54_000),
    ("covered(kernels + kernels + gaps)", 60_000),
    ("covered(g for k in kernels for g in gaps)", 6000),
    ("[covered(d.kernels) for d in devices]", [44_000, 10_000]),
    ("[k.next.family for k in kernels]", ["quant", "gemm"]),
    ("count(k.next for k in kernels)", 2),
    ('count(k for k in kernels if k.next.family != "gemm")', 1),
    ('count(k for k in kernels if not k.next.family == "gemm")', 4),
    ('count(k for k in kernels if k.next.family not in ["gemm"])', 1),
    ("count(k for k in kernels if k.next is None)", 3),
    ("[k.next.duration > 5us for k in kernels]", [False, True, False, False, False]),
    ("1us / 0us", None),
    ("coalesce(1us / (1 - 1), 3us)", 3000),
    (f"[count{NONE} * 1ns, sum{NO_TIMES}, covered{NONE}]", [0, 0, 0]),
    (f"[mean{NO_TIMES}, median{NO_TIMES}, min{NO_TIMES}, max{NO_TIMES}]", []),
    (f"[any(true for k in {NONE}), all(false for k in {NONE})]", [False, True]),
    ("[mean(k.duration for k in kernels), median(k.duration for k in kernels)]", [12_800, 10_000]),
    ("[min(1us, 1us / 0, 3us), max(1us, 3us), abs(-2us)]", [1000, 3000, 2000]),
    ("distinct(k.duration for k in kernels)", [4000, 10_000, 30_000]),
    ("[count(distinct(k.stream for k in d.kernels)) for d in devices]", [2, 1]),
    ("[commonest(k.family for k in kernels), longest(kernels).name]", ["gemm", GEMM]),
    ("count(a for a in kernels for b in kernels if a.start < b.start)", 10),
    (
        "[count(x for x in d.kernels if x.start < k.start) for d in devices for k in d.kernels]",
        [0, 1, 2, 3, 0],
    ),
    ("[count(x for x in kernels if not x.start > k.next.start) for k in kernels]", [3, 4, 5, 5, 5]),
    ("[count(k.next.device.kernels) for k in kernels]", [4, 4, 0, 0, 0]),
    ('[count(k for k in kernels if k.family == f) for f in ["gemm", "rope"]]', [2, 0]),
    (
        "[count(k for k in kernels if k.family == f) for f in distinct(k.family for k in kernels)]",
        [2, 1, 1, 1],
    ),
    ("[k for k in [k.duration for k in kernels] if k > 10us]", [30_000]),
    ("count(k for k in kernels if k in [x.next for x in kernels])", 2),
    ('count(k for k in kernels if "norm" in k.name or matches(k.name, "^nvjet_\\w+x\\d$"))', 3),
    (f'count(k for k in kernels if k.name == "{NASTY}")', 1),
    ('["big" if d.window > 20us else "small" for d in devices]', ["big", "small"]),
    ("busy_share", 0.9),
    ("count(k for k in kernels if matmul(k))", 2),
    (f"[percentile({TIMES}, 25%), percentile({TIMES}, 90%), stdev([1us, 3us, 5us])]", [10_000, 22_000, 2000]),
    (
        "[mod(7, 4), mod(-1, 4), mod(1, 0), ceil(1.2), round(2.5), pow(2, 10), log2(8), log2(0)]",
        [3, 3, 2, 3, 1024, 3],
    ),
    ("[pow(-1, 0.5), pow(0, -1), pow(10, 999)]", []),
    (r'[number(extract(k.name, "_(\d+)x")) for k in kernels]', [64, 64]),
    ('[extract("abc", "b."), extract("abc", "z")]', ["bc"]),
    ("[n * n for n in range(1, count(devices) + 2)]", [1, 4, 9]),
    ("max(n for n in range(0, 9) by n * (6 - n))", 3),
    ("[k.family for k in top(2, k for k in kernels by k.duration)]", ["gemm", "norm"]),
    (f"sorted({TIMES})", [4000, 10_000, 10_000, 10_000, 30_000]),
    (
        "[k.family for k in sorted(k for k in kernels by k.next.start)]",
        ["norm", "quant", "gemm", "other", "gemm"],
    ),
    ("[min(k for k in d.kernels by -k.end).start for d in devices]", [20_000, 5000]),
    (
        "top(2, (family: g.key, n: g.count, time: covered(g.items))"
        " for g in group(k for k in kernels by k.family) by covered(g.items))",
        [{"family": "gemm", "n": 2, "time": 40_000}, {"family": "norm", "n": 1, "time": 10_000}],
    ),
    ("[count(g.items) for g in group(k for k in kernels by k.next.family)]", [1, 1, 3]),
    (
        "[g.key for g in group(k for k in kernels if matmul(k) by (rank: k.device.rank, stream: k.stream))]",
        [{"rank": 0, "stream": 7}, {"rank": 1, "stream": 7}],
    ),
    ("covered(max(g for g in group(k for k in kernels by k.family) by g.count).items)", 40_000),
    ("count(max(g for g in group(k for k in kernels by k.next) if false by g.count).items)", 0),
    (f"max((n: k.name) for k in {NONE} by k.start) is None", True),
    ("[i.end for i in union(kernels)]", [14_000, 50_000, 15_000]),
    ("[i.duration for i in intersection([k for k in kernels if k.stream == 8], kernels)]", [10_000]),
    (
        "difference([k for k in kernels if matmul(k)], [k for k in kernels if not matmul(k)])",
        [
            {"start": a * 1000, "end": b * 1000, "duration": (b - a) * 1000}
            for a, b in [(20, 25), (35, 50), (5, 15)]
        ],
    ),
    ("[covered(intersection(d.kernels, d.calls)) for d in devices]", [6000, 2000]),
    ("covered(interval(k, k.end, k.next.start) for k in kernels)", 6000),
    ("count(interval(k, k.end, k.start) for k in kernels)", 0),
    ("[s.count for s in stretches(kernels)]", [3, 1, 1]),
    (
        "[s.duration for s in stretches(k for k in kernels if k.stream == 7 by k.duration > 20us)]",
        [14_000, 30_000, 10_000],
    ),
    ('[count(s.items) for s in stretches(k for k in kernels if k.family != "quant")]', [1, 1, 1, 1]),
    (
        '[s.first.family for s in sequences(k for k in kernels by k.family, "(norm | quant)* gemm")]',
        ["norm", "gemm"],
    ),
    (
        '[k.family for s in sequences(k for k in kernels by k.family, "[^norm] gemm") for k in s.items]',
        ["quant", "gemm"],
    ),
    ("[count(transitive(k.next)) for k in kernels]", [2, 1, 0, 0, 0]),
    ("baseline(count(kernels))", None),
    ("[k.duration for k in [longest(kernels), None] + []]", [30_000]),
    ("covered(kernels + [])", 54_000),
    ("[any([]), all([])]", [False, True]),
    ("[t / 1us for k in kernels if matmul(k) for t in [k.start, k.end]]", [20, 50, 5, 15]),
    ("[n for d in devices for n in range(0, 2) + [7 + d.rank]]", [0, 1, 7, 0, 1, 8]),
    ("[covered(intersection(d.calls, d.kernels)) for d in devices]", [6000, 2000]),
    ("[covered(intersection(union(d.calls), d.kernels)) for d in devices]", [6000, 2000]),
    ("count(n for k in kernels if k.duration < 5us for n in range(0, pow(k.duration / 1us, 5)))", 1024),
]


@pytest.mark.parametrize(("expression", "value"), VALUES)
def test_values(ask, expression, value):
    assert ask(expression) == value


def test_a_loop_variable_keeps_its_value_in_the_baseline(path, tmp_path):
    other = Trace()
    other.kernel(GEMM, 1000, 20)
    baseline = other.write(tmp_path / "other.json")
    for expression, value in {
        "[baseline(count(kernels) - n) for n in [count(kernels)]]": [-4],
        "[baseline(run.window - r.window) for r in [(window: d.window) for d in devices]]": [-30_000, 10_000],
        "[baseline(d.busy) for d in [k.device for k in kernels if matmul(k)]]": [20_000],
    }.items():
        assert query(path, expression=expression, baseline=baseline, window="all").value == value


def test_a_record_with_nothing_to_show_is_no_empty_answer(ask):
    with pytest.raises(HorusError, match="only collections"):
        ask("[(ks: d.kernels) for d in devices]")


def test_collections_overlap_the_window_and_only_covered_clips(path):
    ask = asking(path, window="12us:22us")
    assert ask("[k.duration for k in kernels]") == [4000, 30_000, 10_000]
    assert ask("covered(kernels)") == 2000 + 2000 + 3000
    assert ask("[k.previous.family for k in kernels]") == ["norm", "quant"]
    assert ask("[d.window for d in devices]") == [10_000, 10_000]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("covered(kernels) / run.window", "share"),
        ("covered(kernels) / count(kernels)", "ns"),
        ("count(kernels) + 1", "count"),
        ("count(k for k in kernels if k.in_graph) / count(kernels)", "share"),
        ("count(kernels) / count(steps)", "number"),
        ("1 - busy_share", "share"),
        ("[c.bytes / c.duration for c in copies]", "bytes/ns"),
        ("run.engine", None),
    ],
)
def test_units(expression, expected):
    assert unit(load_program([]).check_query(expression)) == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (
            "[k.durration for k in kernels]",
            "query:1:4: `Kernel` has no `durration`; did you mean `duration`?",
        ),
        ("count(kernals)", "did you mean `kernels`?"),
        (
            "any(k.duration > 5 for k in kernels)",
            "cannot compare a duration with a number; give the number a unit",
        ),
        ("1us < 1KiB", "cannot compare a duration with bytes"),
        ("1us + 3%", "cannot add a duration and a share"),
        ("count(kernels) > 5%", "cannot compare a count with a share"),
        ('any(k.family == "gem" for k in kernels)', 'never "gem"; did you mean `gemm`?'),
        ('covered(idle(d, "lanch") for d in devices)', 'never "lanch"'),
        ("5usec", "`usec` is not a unit"),
        ("5 us", "no space"),
        ("sum(kernels)", "sum(x.duration for x in xs)"),
        ("covered(devices)", "expected events"),
        ("count(k.in_graph for k in kernels)", "false conditions too"),
        ("kernels.duration", "[x.duration for x in ...]"),
        ("[k for k in kernels if k.next]", "is not None"),
        ("[k for k in kernels if k.next == None]", "is None"),
        ("[k for k in kernels if k.stream = 7]", "=="),
        ("len(kernels)", "did you mean `count`?"),
        ("matmul(run)", "is a Kernel, but this is a Run"),
        ('matches("a", "(")', "not valid RE2"),
        ("kernels + gaps", "cannot mix a Kernel and a Gap"),
        ("count(kernels", "expected `)`"),
        ("", "ends too soon"),
        ('"\udcff" == "a"', "valid UTF-8"),
        ("[k for k in kernels by k.name]", "`by` belongs directly inside min, max, group"),
        ("group(kernels)", "say what to group by"),
        ("top(3, kernels)", "a Kernel has no order"),
        ("percentile([1], 99)", "such as `99%`"),
        (
            "[g.keys for g in group(k for k in kernels by k.name)]",
            "a group has no `keys`; did you mean `key`?",
        ),
        ("(a: 1) == (a: 1)", "expected a plain value"),
        ("distinct((ks: kernels) for d in devices)", "`ks` is a collection"),
        ("group(d for d in devices by (rank: d.rank, ks: d.kernels))", "`ks` is a collection"),
        ("stretches(gaps)", "stretches are made of"),
        ('sequences(k for k in kernels by k.family, "nrom quant")', "did you mean `norm`?"),
        ('sequences(k for k in kernels by k.family, "norm*")', "nothing at all"),
        ('sequences(k for k in kernels by k.family, "norm\' --")', "a pattern is made of"),
        ("intersection(gaps, samples)", "another clock"),
        ("[count(transitive(k.step)) for k in kernels]", "cannot be followed again"),
        ("baseline(kernels)", "reduce it inside the call"),
        ("[baseline(count(k.peers)) for k in kernels]", "no counterpart"),
        ("run.version > 0.15", "in quotes"),
        ("1e99s", "too large"),
        ("-" * 500 + "1", "too large"),
    ],
)
def test_mistakes_are_caught_with_no_trace(expression, message):
    with pytest.raises(HorusError) as error:
        load_program([]).check_query(expression)
    assert message in str(error.value)
