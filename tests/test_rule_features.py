"""Guards, supersession, imports, second runs, limits and `--why`."""

import json

import pytest

import horus_rules
from horus_rules.lang.program import compile_program
from horus_rules.lang.source import Source
from tests.rule_files import check_own, norms_trace, rule, write
from tests.traces import GEMM, Trace, answer_of, findings

FIRES = 'when true  bound norms  say "x"'


def vllm_log(folder, version, arguments="{}"):
    (folder / "server.log").write_text(
        f"INFO 01-02 10:00:00 [api_server.py:1] vLLM API server version {version}\n"
        f"INFO 01-02 10:00:00 [utils.py:1] non-default args: {arguments}\n"
        f"INFO 01-02 10:00:01 [core.py:1] Initializing a V1 LLM engine (v{version}) with config: model='m'\n"
    )
    return folder / "server.log"


def test_guards(tmp_path):
    guards = {
        "newer": 'run.engine == "vllm" and run.version >= "0.9"',
        "same": 'run.version == "0.15"',
        "older": 'run.version < "0.9.2"',
        "other": 'run.engine == "sglang" and count(steps) > 0',
        "one_rank": 'd.rank == 1 and matches(run.gpu, "H100")',
    }
    text = "".join(rule(name, f"applies if {guard}  {FIRES}") for name, guard in guards.items())
    trace = norms_trace(tmp_path / "t.json", deviceProperties=[{"id": n, "name": "H100"} for n in range(3)])
    report = check_own(tmp_path, text, trace, vllm_log(tmp_path, "0.15.0rc1"))
    assert {name: f.ranks for name, f in findings(report).items()} == {
        "newer": [0, 1, 2],
        "same": [0, 1, 2],
        "one_rank": [1],
    }
    assert {each.rule: (each.applies, each.message) for each in report.cleared} == {
        "older": (False, 'Does not apply: it is for `run.version < "0.9.2"`.'),
        "other": (False, 'Does not apply: it is for `run.engine == "sglang"`.'),
    }
    unknown = check_own(tmp_path, text)
    assert {need.rule: need.kind for need in unknown.needs}.items() >= {
        ("older", "version"),
        ("one_rank", "gpu_name"),
    }


def test_a_build_with_no_release_number_is_not_taken_for_an_old_one(tmp_path):
    text = rule("old", f'applies if run.version < "0.9"  {FIRES}')
    report = check_own(tmp_path, text, norms_trace(tmp_path / "t.json"), vllm_log(tmp_path, "0.1.dev1+gabc"))
    assert answer_of(report, "old") == "needs"


def test_a_cause_hides_its_symptoms_and_takes_their_place(tmp_path):
    text = rule("cause", 'supersedes symptom, silent  when true  bound 1%  say "x"')
    text += rule("symptom", f"supersedes deeper  {FIRES}") + rule("deeper")
    text += rule("silent", 'supersedes other  when false  bound norms  say "x"')
    text += rule("other", 'supersedes cause if d.rank > 9  when true  bound 20%  say "x"')
    with pytest.raises(horus_rules.HorusError, match="would hide one another"):
        check_own(tmp_path, text)
    report = check_own(tmp_path, text.replace("symptom, silent", "symptom"))
    assert [(f.rule, f.supersedes) for f in report.findings] == [("cause", ["symptom"]), ("other", [])]
    assert {each.rule: each.by for each in report.superseded} == {"symptom": ["cause"], "deeper": ["symptom"]}
    assert {each.rule for each in report.above(0.5)} == {"symptom", "deeper"}


def test_findings_rank_by_bound_confidence_and_cost(tmp_path):
    def finding(name, bound, confidence, cost):
        remedy = f'remedy r {{ advice "a" cost {cost} }}'
        return rule(name, f'when true  bound {bound}  confidence {confidence}  say "x"  {remedy}')

    text = finding("doubtful", "20%", "low", "low") + finding("costly", "12%", "high", "high")
    text += finding("plain", "10%", "high", "low") + finding("unbounded", "None", "high", "low")
    report = check_own(tmp_path, text)
    assert [each.rule for each in report.findings] == ["plain", "costly", "doubtful", "unbounded"]
    assert report.top == ["plain", "costly", "doubtful"]


def test_imports_and_typed_definitions(tmp_path):
    write(
        tmp_path,
        lib__base="param floor_time = 20us\n" + rule("unwanted"),
        lib__more="from base import floor_time\n"
        "def long(xs: [Interval]) -> Count = count(x for x in xs if x.duration > floor_time)",
    )
    text = "from .lib.more import long as n\n" + rule(
        "r", 'when true bound norms say "{n(union(norms))} {n(kernels)}"'
    )
    assert [(f.rule, f.message) for f in check_own(tmp_path, text).findings] == [("r", "1 5")]
    write(tmp_path, lib__base="param floor_time = 65us")
    assert check_own(tmp_path, text, tmp_path / "t.json").findings[0].message == "0 2"


def test_a_second_run(tmp_path):
    text = rule(
        "slower",
        """when covered(norms) > baseline(covered(norms))
        bound covered(norms) - baseline(covered(norms))
        say "{[baseline(sum(x.duration for x in kernels if x.name == k.name)) for k in norms]}"
          "{baseline(count(steps))}" """,
    ) + rule("by_step", 'when baseline(count(steps)) == 0  bound norms  say "x"')
    before = norms_trace(tmp_path / "before.json", (10, 5, 70))
    report = check_own(tmp_path, text, baseline=before)
    slower = findings(report)["slower"]
    assert (slower.ranks, slower.bound, slower.message) == ([1], 0.25, "85 us unknown")
    assert report.needs[0].missing.startswith("in the baseline, steps")
    assert check_own(tmp_path, text).needs[0].how == "Add `--baseline PATH`."
    fewer = check_own(tmp_path, text, baseline=norms_trace(tmp_path / "before.json", (10, 30)))
    assert answer_of(fewer, "slower") == "needs"


@pytest.mark.parametrize(
    ("expression", "settings", "cause"),
    [
        (
            "count(a for a in kernels for b in kernels for c in kernels if a.start + b.start < c.end)",
            {"time_limit": "1s"},
            "time limit",
        ),
        (
            "count(sorted(a.start * b.end / c.end for a in kernels for b in kernels for c in kernels))",
            {"memory_limit": "64MiB"},
            "memory limit",
        ),
        ("count(range(0, 1e12))", {}, "a range"),
    ],
)
def test_a_runaway_rule_is_reported_and_the_others_finish(tmp_path, expression, settings, cause):
    trace = Trace()
    for number in range(4000):
        trace.kernel(GEMM, 1000 + number * 10, 5)
    text = rule("runaway", f'when {expression} > 0  bound 1%  say "x"') + rule(
        "sound", 'when true bound 5% say "x"'
    )
    report = check_own(tmp_path, text, trace.write(tmp_path / "t.json"), settings=settings)
    assert [(each.rule, cause in each.cause) for each in report.failed] == [("runaway", True)]
    assert list(findings(report)) == ["sound"] and "`runaway` has no answer" in report.warnings[0]


def test_a_failed_rule_cannot_pass_a_gate(cli, tmp_path):
    write(tmp_path, mine=rule("r", 'when count(range(0, 1e12)) > 0  bound 1%  say "x"'))
    command = ("check", norms_trace(tmp_path / "t.json"), "--rules", tmp_path / "mine.horus", "--select", "r")
    assert cli(*command).exit_code == 0
    assert cli(*command, "--fail-above", "99%").exit_code == 2


def test_why(cli, tmp_path):
    clauses = (
        'param limit = 50%  when count(norms) > 0 and covered(norms) / d.window > limit  bound norms  say "x"'
    )
    write(tmp_path, mine=rule("r", clauses))
    command = ("check", norms_trace(tmp_path / "t.json"), "--rules", tmp_path / "mine.horus", "--why", "r")
    lines = [" ".join(line.split()) for line in cli(*command, "--set", "r.limit=70%").stdout.splitlines()]
    assert lines[2:] == [
        "Cleared: Its condition does not hold.",
        "",
        "On rank 2 (does not fire)",
        "param limit 70% (the default is 50%)",
        "let norms 1 kernel, covering 60 us",
        "when count(norms) > 0 and covered(norms) / d.window > limit fails",
        "count(norms) > 0 holds",
        "count(norms) 1",
        "covered(norms) / d.window > limit fails",
        "covered(norms) / d.window 60%",
        "covered(norms) 60 us",
        "d.window 100 us",
        "limit 70%",
        "bound norms 60%",
        "",
        "Also on rank 1 (does not fire), rank 0 (does not fire). --verbose shows each.",
    ]
    why = json.loads(cli(*command, "--format", "json").stdout)
    assert (why["answer"], [each["fires"] for each in why["subjects"]]) == ("finding", [True, False, False])
    assert "did you mean `launch_bound`?" in cli(*command[:-1], "launchbound").stderr


def test_every_mistake_is_reported_in_one_pass():
    text = """from nowhere import f
def g(ks: [Kernel]) -> Bytes = count(ks)
rule r {
  area kernels
  title "t"
  param limit = count(kernels)
  for d in devices
  let a = [k for k in d.kernels if k.durration > 1us and k.start > 2GiB]
  let b = count(a) +* 2
  let c = covered(idle(d, "lanch"))
  when count(a) > b and f(c) and g(a) > limit
  bound 5
  say "{a} {nope}"
  remedy m { vllm set x = 1 search "a" to 2  answers maybe }
}"""
    problems = compile_program([Source("r.horus", text)]).problems
    assert [(p.place.line, p.place.text) for p in problems] == [
        (1, "nowhere"),
        (2, "count(ks)"),
        (6, "count(kernels)"),
        (8, "durration"),
        (8, "k.start > 2GiB"),
        (9, "*"),
        (10, 'idle(d, "lanch")'),
        (12, "5"),
        (13, "nope"),
        (14, 'search "a" to 2'),
        (14, "maybe"),
    ]


def test_a_servers_time_is_a_share_of_its_own_window(cli, tmp_path):
    write(
        tmp_path,
        r="""rule r { area kv title "t" when true bound [x for x in samples if x.waiting > 0] say "x" }
        test "beside a short trace" for r {
          given kernel(duration: 100ms) sample(running: 1, waiting: 1)
            repeat 99 sample(running: 1, waiting: 0)
          expect finding bound 1%
        }""",
    )
    assert "1 test passed" in cli("rules", "test", tmp_path / "r.horus").stdout
