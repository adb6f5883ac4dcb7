import json
import re

import pytest

from horus_rules.authoring.testing import check_test, run_test, run_tests
from horus_rules.authoring.testing.description import BY_WORD
from horus_rules.authoring.testing.graphs import described_graph
from horus_rules.authoring.testing.plan import read_plan
from horus_rules.graph import ledger
from horus_rules.graph.rows import rows
from horus_rules.lang.program import compile_program
from horus_rules.lang.source import RuleError, Source
from tests.conftest import ROOT

RULES = """
param each = 6us
rule starved {
  area graphs  title "Starved"  param limit = 5%  supersedes symptom
  for d in devices
  let waits = idle(d, "launch")
  when covered(waits) / d.window > limit
  bound waits
  say "It waited {covered(waits)}."
  remedy graphs { vllm set max_num_seqs = 64  advice "Capture graphs." }
  remedy never { when false  advice "Nothing." }
}
rule symptom { area host  title "Idle"  for d in devices  when idle_share(d) > 30%  bound None  say "Idle." }
rule bystander { area host  title "Any"  when true  bound None  say "Yes." }
"""
STARVED = 'given repeat 5 step() { kernel(duration: each) gap(cause: "launch", duration: 4us) }'


def compiled(body, rule="starved"):
    program = compile_program([Source("mine.horus", f'{RULES}test "t" for {rule} {{ {body} }}')]).sound()
    return program.tests[0], program


def graph_of(description):
    plan = read_plan(*compiled(f"given {description} expect cleared"))
    return described_graph(plan.given.items, plan.window)


def column(graph, table, name):
    return [row[name] for row in rows(graph, table)]


def test_the_shared_examples_pass():
    folder = ROOT.parent / "shared" / "examples"
    if not folder.is_dir():
        pytest.skip("the example rules are not at ../shared/examples")
    results = run_tests([folder])
    assert (results.passed, results.failed) == (2, 0)


def test_the_examples_in_the_docs_pass():
    page = ROOT / "docs" / "testing.md"
    text = "\n".join(re.findall(r"```(?:horus|text)\n(.*?)```", page.read_text(), re.DOTALL))
    program = compile_program([Source(str(page), text)]).sound()
    assert len(program.tests) == text.count('\ntest "') > 10
    assert [miss for test in program.tests for miss in run_test(test, program).misses] == []


def test_right_expectations_are_met():
    body = f"""{STARVED}  expect finding bound 20us within 0 confidence high ranks [0]  expect hides symptom
      expect finding bound 43% within 3%  expect remedy graphs "--max-num-seqs 64"  expect no remedy never
      expect remedy graphs "Capture"  expect says "waited 20 us"  expect that count(waits) == 5"""
    assert run_test(*compiled(body)).misses == []


def test_each_wrong_expectation_fails_with_what_was_found():
    wrong = {
        "cleared": "a finding with bound 40%: It waited 20 us.",
        "needs": "a finding with bound 40%: It waited 20 us.",
        "finding bound 41%": "bound 40%",
        "finding bound 44% within 3%": "bound 40%",
        "finding bound 25us": "bound 40%, which is 20 us",
        "finding bound None": "bound 40%",
        "finding confidence low ranks [1]": "confidence high, ranks [0]",
        'says "21 us"': '"It waited 20 us."',
        "remedy never": "the remedies graphs",
        'remedy graphs "128"': '"--max-num-seqs 64 Capture graphs."',
        "no remedy graphs": "the remedies graphs",
        "hides bystander": "both fire, and `bystander` is not superseded",
        "that count(waits) == 4": "count(waits) is 5",
    }
    result = run_test(*compiled(STARVED + "".join(f"\nexpect {each}" for each in wrong)))
    assert {miss.expected: miss.found for miss in result.misses} == wrong
    assert not result.passed and result.why.answer == "finding"


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("given kernel() expect finding", "cleared"),
        ("given kernel() expect no remedy never", "cleared"),
        ("given sample() expect needs steps", "needs gpu"),
        ("given run(launch_calls: false) kernel() gap() expect cleared", "needs calls"),
        ("given kernel(launch: None) gap() expect cleared", "needs calls"),
        ('given kernel() gap(cause: "launch", duration: 1us) expect hides symptom', "nothing to hide"),
        (f"{STARVED} set limit = 50% expect finding", "cleared"),
        (f"{STARVED} set each = 16us expect finding bound 40%", "bound 20%"),
        (f'{STARVED} window "0:8us" expect finding bound 40%', "bound 25%"),
    ],
)
def test_other_answers_fail(body, found):
    (miss,) = run_test(*compiled(body)).misses
    assert miss.found.startswith(found)


@pytest.mark.parametrize(
    ("body", "at", "message"),
    [
        ("given kernal()", "kernal", "did you mean `kernel`?"),
        ("given kernel(durration: 1us)", "durration", "did you mean `duration`?"),
        ("given kernel(duration: 5)", "5", "is a duration, but this is a number; give the number a unit"),
        ('given kernel(family: "gem")', '"gem"', "did you mean `gemm`?"),
        ('given repeat 2 as i step(phase: "decod" if i > 0 else "mixed")', None, "did you mean `decode`?"),
        ("given sample(kv_usage: 95)", "95", "write `95%`"),
        ("given repeat 3 as i kernel(duration: 1us - i * 1us)", "1us - i * 1us", "negative"),
        ("given kernel(duration: covered(kernels))", "covered(kernels)", "constants"),
        ("given kernel(start: 2us, end: 1us)", "1us", "ends before it starts"),
        ("given kernel(stream: 1, stream: 2)", "stream", "given twice"),
        ("given repeat 1000 { repeat 1000 kernel() }", "1000", "1,000,000 nodes"),
        ("given repeat 2 device(rank: 1)", "1", "two devices have rank 1"),
        ("given repeat 5us kernel()", "5us", "whole number"),
        ("given kernel() { flag() }", "flag", "no edge joins"),
        ('given request(name: "ab") turn(request: "abc")', '"abc"', "did you mean `ab`?"),
        ('given hardware(key: "h10-pcie")', "hardware", "no GPU has the key"),
        ('given file "absent.json"', '"absent.json"', "there is no file"),
        ('given kernel() window "soon"', '"soon"', "not a window"),
        ("given kernel() set limt = 1%", "limt", "did you mean `limit`?"),
        ("given kernel() set limit = 1us", "1us", "cannot mix"),
        ("given kernel() expect remedy graph", "graph", "did you mean `graphs`?"),
        ("given kernel() expect needs step", "step", "did you mean `steps`?"),
        ("given kernel() expect finding bound 40", "40", "a bound is a share"),
        ("given kernel() expect that count(wait) > 0", "wait", "did you mean `waits`?"),
        ("", '"t"', "has no `given`"),
    ],
)
def test_a_mistake_points_into_the_file(body, at, message):
    with pytest.raises(RuleError) as error:
        check_test(*compiled(f"{body} expect cleared"))
    (problem,) = error.value.problems
    assert message in problem.message and at in (None, problem.place.text)


def test_a_test_must_expect_something():
    with pytest.raises(RuleError, match="expects nothing"):
        check_test(*compiled("given kernel()"))


@pytest.mark.parametrize("word", BY_WORD)
def test_every_field_of_every_node_can_be_given(word):
    node = BY_WORD[word]
    by_unit = {"duration": ("3ns", 3), "bytes": ("3B", 3), "count": ("3", 3), "number": ("1.5", 1.5)}
    by_unit |= {
        "share": ("50%", 0.5),
        "bandwidth": ("3GB / 1s", 3),
        "rate": ("3 / 1ns", 3),
        "bool": ("true", True),
    }
    given = {
        f.name: by_unit.get(f.unit) or (f'"{(text := (f.choices or f.known or ["1.2"])[-1])}"', text)
        for f in node.fields
        if f.name != "end"
    }
    graph = graph_of(f"{word}({', '.join(f'{name}: {written}' for name, (written, _) in given.items())})")
    assert {name: value for name, (_, value) in given.items()}.items() <= rows(graph, node.table)[-1].items()
    assert rows(graph_of(f"{word}()"), node.table)


def test_undescribed_idle_time_completes_the_ledger():
    graph = graph_of(
        'device(window: 100us) step() { kernel(start: 10us) copy(start: 50us) gap(cause: "sync") }'
    )
    assert ledger.buckets(graph, 0) == {
        "idle.unknown": 70_000,
        "other": 10_000,
        "copy": 10_000,
        "idle.sync": 10_000,
    }


def test_events_out_of_order_keep_their_edges():
    graph = graph_of(
        'step(phase: "mixed") { kernel(name: "b", start: 1ms) } step() { kernel(name: "a", start: 0) }'
    )
    assert column(graph, "kernels", "name") == ["a", "b"] and graph["kernels"].next.tolist() == [1, -1]
    assert column(graph, "steps", "phase") == ["decode", "mixed"] and graph["kernels"].step.tolist() == [0, 1]


@pytest.mark.parametrize("outer", ["step()", "span(duration: 1ms)", "replay(offset: 5us)", "device()"])
def test_a_repeat_is_its_contents_written_out(outer):
    turn = 'kernel(duration: 3us) gap(cause: "launch", duration: 1us) copy() kernel(family: "norm") '
    short, long = (
        graph_of(f"repeat 2 {outer} {{ {each} }}") for each in (f"repeat 3 {{ {turn} }}", turn * 3)
    )
    assert len(short["kernels"]) == 12
    for name, table in short.events.items():
        assert rows(short, name) == rows(long, name) and table.owner.tolist() == long[name].owner.tolist()


def test_owners_are_implied_and_kept_apart():
    graph = graph_of("repeat 2 server() { repeat 2 device() { kernel() call() } sample() }")
    assert column(graph, "devices", "rank") == graph["devices"].host.tolist() == [0, 1, 2, 3]
    assert graph["hosts"].server.tolist() == [0, 0, 1, 1] and column(graph, "servers", "tp") == [2, 2]
    alone = graph_of('call() kernel() flag(name: "a") server(engine: "sglang")')
    assert [len(alone[table]) for table in ("devices", "hosts", "servers")] == [1, 1, 1]
    assert alone.notes.engine == "sglang" and not len(graph_of("kernel()")["servers"])


def test_a_step_and_its_batch_agree():
    graph = graph_of("step(waiting: 3, running: 2) step(duration: 1ms) { batch(tokens: 7) { request() } }")
    assert column(graph, "batches", "waiting") == [3, None] and column(graph, "steps", "tokens") == [None, 7]
    assert column(graph, "batches", "start") == column(graph, "steps", "start")
    assert graph["turns"].batch.tolist() == [1]


def test_the_command_exits_by_what_went_wrong(cli, tmp_path):
    def run(tests, *more):
        (tmp_path / "mine.horus").write_text(RULES + tests)
        return cli("rules", "test", tmp_path / "mine.horus", "--config", "none", *more)

    assert (none := run("")).exit_code == 0 and "No tests in 1 file" in none.stdout
    both = f'test "good" for starved {{ {STARVED} expect finding }} '
    both += 'test "[red]\x1b" for starved { given kernel() expect finding }'
    failed = run(both)
    assert failed.exit_code == 1 and "1 test passed, 1 failed" in failed.stdout
    assert (
        "mine.horus:15:" in failed.stdout and "let waits" in failed.stdout and "[red]\\x1b" in failed.stdout
    )
    chosen = run(both, "-k", "good", "--format", "json")
    assert chosen.exit_code == 0 and json.loads(chosen.stdout)["passed"] == 1
    assert run(both, "-k", "absent").exit_code == 2
    assert run('test "t" for starved { given kernal() expect cleared }').exit_code == 2
