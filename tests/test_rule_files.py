import re

import pytest

import horus_rules
from horus_rules.diagnose.pipeline import load_program
from tests.rule_files import norms_trace, rule
from tests.traces import NORM, answer_of, findings


@pytest.fixture
def check(tmp_path):
    path = norms_trace(tmp_path / "t.json")

    def run(text, encoding="utf-8"):
        (tmp_path / "mine.horus").write_bytes(text.encode(encoding))
        return horus_rules.check(path, rules=tmp_path / "mine.horus")

    return run


def test_the_three_answers(check):
    text = rule(
        "fires",
        """when covered(norms) > 20us  bound norms  evidence norms
        say "{{{covered(norms)}}} on rank {d.rank}," "over {count(d.steps)} steps."
        say "Never." if false
        confidence low if count(d.steps) == 0 else medium
        remedy r { vllm set max_num_seqs = count(norms) * 8  sglang set A_B = true  vllm set gone = None }""",
    )
    text += rule("clears", 'when false  bound 1us * d.rank  say "x"  else "Rank {d.rank} is nearest."')
    text += rule("warns", 'when false  bound 1%  say "x"  warn "Mind rank {d.rank}." if d.rank == 1')
    text += rule("asks", 'when count(d.steps) == 0  bound 5%  say "x"')
    text += rule("unbounded", 'when true  bound None  basis estimated  say "x"')
    text += """metric norm_time {
      definition "Time in norms."
      value sum(k.duration for k in kernels if k.family == "norm")
    }"""
    report = check(text)

    fires = findings(report)["fires"]
    assert (fires.bound, fires.ranks, fires.confidence) == (0.6, [1, 2], "medium")
    assert fires.message == "{60 us} on rank 2, over unknown steps."
    assert [(e.name, e.count, e.time_ns) for e in fires.evidence] == [(NORM, 1, 60_000)]
    assert [change.spelling for change in fires.remedies[0].changes] == ["--max-num-seqs 8", "A_B=1"]
    assert next(each.message for each in report.cleared if each.rule == "clears") == "Rank 2 is nearest."
    assert answer_of(report, "asks") == "needs"
    assert [(f.rule, f.bound, f.basis) for f in report.findings[1:]] == [("unbounded", None, "estimated")]
    assert report.metrics["norm_time"].model_dump() == {
        "value": 100_000,
        "unit": "ns",
        "definition": "Time in norms.",
        "basis": "measured",
    }
    assert (
        len(report.findings + report.superseded + report.cleared + report.needs)
        == len(load_program([]).rules) + 5
    )
    assert [each for each in report.warnings if "Mind" in each] == ["Mind rank 1."]


def test_needs_on_one_device_outranks_cleared_but_not_a_finding(check):
    text = 'evidence odd { lacking d.rank == 1 for d in devices  missing "m"  how "h" }\n'
    text += rule("quiet", 'needs odd  when false  bound norms  say "x"')
    text += rule("loud", 'needs odd  when true  bound norms  say "x"')
    report = check(text)
    assert answer_of(report, "quiet") == "needs"
    assert findings(report)["loud"].ranks == [0, 2]


def test_a_users_names_leave_the_built_in_rules_alone(check):
    text = "def matmul(k: Kernel) = false\n" + rule(
        "launch_bound", 'when not any(matmul(k) for k in kernels) bound 2 * 100% say "x"'
    )
    report = check(text.replace("\n", "\r\n").replace("  ", "\t"), "utf-8-sig")
    assert findings(report)["launch_bound"].bound == 1
    assert report.metrics["matmul_share"].value == 200 / 300
    assert "came to 200% of the window" in report.warnings[-2]
    assert "in place of the built-in" in report.warnings[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rule("r", 'when true  say "x"'), "mine.horus:1:6: `r` has no `bound`"),
        (rule("r", 'when true when false bound norms say "x"'), "a second `when`"),
        (
            rule("r", 'when true  bound count(norms)  say "x"'),
            "a bound is events, a duration, a share or None",
        ),
        (rule("r", 'when true  bound norms  say "a {cost} b"'), "mine.horus:5:39: `cost` is not defined"),
        (rule("r", 'when true  bound norms  say "{norms}"'), "cannot be printed"),
        (rule("r", 'when true  bound norms  say "x"  let unused = d.rnak'), "did you mean `rank`?"),
        (rule("r", 'when true  bound norms  say "x"  needs stepz'), "did you mean `steps`?"),
        (rule("r", 'when true  bound norms  say "x"  confidence "sure"'), 'never "sure"'),
        (
            rule("r", 'when true  bound norms  say "x"  remedy m { advice "a" watch speed rises }'),
            "not a metric",
        ),
        (rule("r", 'wen true  bound norms  say "x"'), "did you mean `when`?"),
        (rule("r", 'when true  bound norms  say "x'), "not closed"),
        (rule("r", 'when true  bound norms  say "x"').replace("area kernels", "area kernel"), "not an area"),
        (rule("r", 'when true  bound norms  say "x"') * 2, "already declared"),
        (rule("r", 'when true  bound covered(kernels)  say "x"'), "on all of the input"),
        (rule("r", 'when true  bound d.host.server.samples  say "x"'), "judge `servers`"),
        (rule("r", 'when true  bound 1 - 0.5  say "x"'), "`x * 100%`"),
        (rule("r", 'when flag("a").effective > 1  bound norms  say "x"'), "`.number`"),
        (rule("r", 'when flag("a").effective == "False"  bound norms  say "x"'), 'write "false"'),
        (rule("r", 'when true  bound norms  say "x"  remedy m { vllm set a = 5s }'), "takes no unit"),
        (rule("r", 'when true  bound norms  say "x"  remedy m { vllm set a = 1 vllm unset a }'), "twice"),
        ("def f(k: Kernal) = 1", "did you mean `Kernel`?"),
        ("def f() = g()\ndef g() = f()", "defined in terms of itself"),
        (
            "def f0(x: Count) = x\n" + "".join(f"def f{n + 1}(x: Count) = f{n}(x + x)\n" for n in range(40)),
            "too large",
        ),
        ('rule r { area host title "t" needs steps for k in kernels }', "`devices`, `hosts` or `servers`"),
        ("rule r {", "ends too soon"),
    ],
)
def test_a_mistake_exits_2_before_any_trace_is_read(cli, tmp_path, text, message):
    (tmp_path / "mine.horus").write_text(text)
    (tmp_path / "unreadable").write_text("")
    result = cli("check", tmp_path / "unreadable", "--rules", tmp_path / "mine.horus")
    assert result.exit_code == 2
    assert re.fullmatch(r"error: \S+mine.horus:\d+:\d+: .+\n  .*\n +\^+\n", result.stderr)
    assert message in result.stderr
