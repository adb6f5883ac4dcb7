import random

import pytest

from horus_rules.authoring.completion import complete, complete_query, meaning_at
from horus_rules.authoring.cursor import in_file
from horus_rules.lang.program import compile_program
from horus_rules.lang.source import Source
from tests.editor.texts import built_in

RULE = """\
# Kernels that are over quickly.
def brief(k: Kernel) = k.duration < 5us

rule r {
  area kernels
  param limit = 5% "The least share."
  for d in devices
  let short = [k for k in d.kernels if brief(k)]
  @
  let later = 1
}
"""


def at_mark(text, ask, name="a.horus"):
    source = Source(str(name), text.replace("|", ""))
    program = compile_program([source])
    return ask(program, in_file(program, source, text.index("|"), {}))


def in_rule(clause):
    return RULE.replace("@", clause)


def in_test(clause):
    return in_rule('title "t" when true bound 1% say "s"') + f'test "t" for r {{\n  {clause}'


@pytest.mark.parametrize(
    ("text", "offered", "not_offered"),
    [
        (in_rule("when d.|"), "kernels window", "family count"),
        (in_rule("let x = [k.| for k in short]"), "family next", "window"),
        (in_rule("let x = sum(max(k.next.du| for s in d.steps for k in s.kernels"), "family", "window"),
        (in_rule("let x = [\n    g.|\n    for g in group(k for k in short by k.name)"), "key items", "name"),
        (in_rule("let x = max(\n    peer.|\n    for peer in devices\n  )"), "rank", "family"),
        (in_rule("when max(k for k in short by k.duration).|"), "family", "window"),
        (in_rule("when any(s.| for s in steps) or any(s.x for s in kernels)"), "phase", "family"),
        (in_rule("when min([a for a in short], |"), "short limit later d brief count steps", "a"),
        (in_rule("let x = [a for a in |"), "short", "a x later"),
        (in_rule("let x = 1 +\n    |"), "short", "when"),
        (in_rule("let x = [k |"), "for", "short"),
        (in_rule('say "Rank {d.|'), "rank", "family"),
        (in_rule('say "{count(k for k in short if k.family == "|")} of {d.window}"'), "gemm", "decode"),
        (in_rule('let x = [s.phase == "| for s in d.steps]'), "decode", "gemm"),
        (in_rule('when any(k.family not in ["gemm", "m|"] for k in short)'), "moe", "decode"),
        (in_rule("wh|"), "when remedy", "watch short"),
        (in_rule("remedy m {\n    |\n  }"), "watch vllm", "area"),
        (in_rule("remedy m {\n    watch |\n  }"), "decode_step_time", "short"),
        (in_rule("remedy m { watch busy_share |"), "falls", "short"),
        (in_rule("needs steps, |"), "graph_kernels", "short"),
        (in_rule("supersedes |"), "launch_bound", "short"),
        (in_rule("basis |"), "measured", "short"),
        ("def f(s: [Step], k: Kernel) = [x.| for x in s]", "phase", "family"),
        ("def f(s: |", "Step Duration", "steps"),
        ("evidence e {\n  lacking d.| for d in devices", "window", "family"),
        (in_rule("") + "|", "rule test", "when"),
        (in_test("given |"), "kernel repeat file", "kernels"),
        (in_test("given step() {\n    repeat 2 { gap(duration: 1us, |"), "cause", "family"),
        (in_test('given step(phase: "|'), "decode", "gemm"),
        (in_test("given repeat 3 as i gap(duration: |"), "i", "cause"),
        (in_test("set |"), "limit", "short"),
        (in_test("expect |"), "cleared", "short"),
    ],
)
def test_what_is_offered(text, offered, not_offered):
    labels = {each.label for each in at_mark(text, complete)}
    assert labels >= set(offered.split()) and not labels & set(not_offered.split())


@pytest.mark.parametrize(
    "clause", ["# d.|", 'say "d.|"', 'say "{{d.|"', "when 5.|", "when nothing.|", "let |"]
)
def test_where_nothing_is_offered(clause):
    assert at_mark(in_rule(clause), complete) == []


@pytest.mark.parametrize(
    ("clause", "said", "line"),
    [
        ("when d.win|dow", "a duration (ns)", None),
        ("when co|unt(short)", "How many", None),
        ("let count = 1\n  when count(short) > cou|nt", "a number", 9),
        ('say "{count(sh|ort)}"', "each a Kernel", 8),
        ("when any(br|ief(k) for k in short)", "over quickly", 2),
        ("when any(\n    |k.late\n    for k in short\n  )", "a Kernel", 11),
        ("when li|mit", "The least share", 6),
        ("let o|wn = 5us", "a duration", 9),
    ],
)
def test_what_a_name_means(clause, said, line):
    meaning = at_mark(in_rule(clause), meaning_at)
    assert said in meaning.detail + meaning.doc
    assert (meaning.place and meaning.place.line) == line


@pytest.mark.parametrize(
    ("clause", "said", "file"),
    [
        ("when busy_sh|are", "The union of kernels", "metrics.horus"),
        ("needs g|pu", "GPU activity", "evidence.horus"),
        ("supersedes launch_b|ound", "The GPU waits", "launch_bound.horus"),
    ],
)
def test_built_in_names_lead_to_their_files(clause, said, file):
    meaning = at_mark(in_rule(clause), meaning_at)
    assert said in meaning.doc and meaning.place.source.name.endswith(file)


def test_imports(tmp_path):
    (library := tmp_path / "mine.horus").write_text("\ndef one() = 1")
    name = tmp_path / "a.horus"
    assert [each.label for each in at_mark("from .mine import |", complete, name)] == ["one"]
    for text, line in (
        ("from .mi|ne import one", 1),
        ("from .mine import o|ne", 2),
        ("from .mine import one as uno\ndef f() = u|no()", 2),
    ):
        place = at_mark(text, meaning_at, name).place
        assert (place.source.name, place.line) == (str(library), line)


def test_a_query():
    def offered(text):
        return complete_query(compile_program(), text.replace("|", ""), text.index("|"))

    (only,) = offered("sum(k.dura| for k in kernels")
    assert (only.label, only.detail) == ("duration", "a duration (ns)") and only.doc
    assert [each.label for each in offered('[k for k in kernels if k.family == "gem|')] == ["gemm"]
    assert {"count", "kernels", "busy_share"} <= {each.label for each in offered("|")}


def test_any_position_in_any_half_of_a_file():
    rng = random.Random(0)
    for whole in rng.sample(built_in(), 10):
        source = Source("a.horus", whole.text[: rng.randrange(len(whole.text))])
        program = compile_program([source])
        for offset in (0, len(source.text), *rng.choices(range(len(source.text) + 1), k=8)):
            cursor = in_file(program, source, offset, {})
            assert all(each.label for each in complete(program, cursor))
            meaning = meaning_at(program, cursor)
            assert not meaning or meaning.label == source.text[slice(*cursor.word)]
