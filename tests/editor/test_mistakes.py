"""Whatever a rule file holds, its mistakes come out as our own, each once."""

import itertools
import random
import re

import pytest

from horus_rules.lang.program import compile_program
from horus_rules.lang.source import RuleError, Source
from tests.editor.texts import built_in, random_words, scattered

SOUND = """\
def brief(k: Kernel) = k.duration < 5us

rule my_rule {
  area kernels
  title "Short"
  for d in devices
  let short = [k for k in d.kernels if brief(k)]
  let lost = covered(short)
  when lost > 5ms and count(short) > 1
  bound lost
  say "{count(short)} of them."
  remedy fuse {
    vllm set max_num_seqs = 1
    advice "Fuse."
  }
  remedy wait {
    advice "Wait."
  }
  evidence short
}

test "fires" for my_rule {
  given step(phase: "decode") {
    repeat 3 { kernel(duration: 1us) }
  }
  expect finding
}
"""
# What is written, what stands there by mistake, and the advice.
SLIPS = [
    ("(k: Kernel) =", "(k): return", "needs a type"),
    ("(k: Kernel) =", "(k: Kernel): return", "with no `return`"),
    ("def brief", "function brief", "write `def`"),
    ("rule my_rule", "rule my-rule", "`_` in place of `-`"),
    ("rule my_rule {", "rule my_rule:", "between `{` and `}`"),
    ("rule my_rule {", "rule my_rule", "a `{` is missing"),
    ("area", "aera", "did you mean `area`?"),
    ("title", "title:", "nothing stands between"),
    ('"Short"', '"Short', "not closed"),
    ("in devices", "in devices:", "no colon"),
    ("if brief(k)]", "if brief(k)", "expected `]`"),
    ("if brief", "where brief", "write `if`"),
    ("brief(k)]", 'k.family = "gemm"]', "compare with `==`"),
    ("brief(k)]", 'k.family in ("gemm", "moe")]', "square brackets"),
    ("brief(k)]", 'k.name.startswith("a")]', "no methods"),
    ("brief(k)]", "k.next is null]", "`is None`"),
    ("let lost", "lost", "`let NAME = expression`"),
    ("covered(short)", "sum(map(lambda k: k.duration, short))", "no `lambda`"),
    ("covered(short)", "short[0].duration", "no indexing"),
    ("covered(short)", "covered(short", "expected `)`"),
    ("covered(short)", "1us if True", "needs its `else`"),
    (" and ", " && ", "write `and`"),
    ("5ms", "5 ms", "no space before it"),
    ("> 1\n", ">\n", "expected an expression"),
    ("bound lost", "bound lost;", "no separator"),
    ('say "', 'say f"', "no prefix"),
    ("{count(short)}", "{lost:.2f}", "no format"),
    ("fuse {", "fuse", "a `{` is missing"),
    ("max_num_seqs", "--max-num-seqs", "spell the flag as a name"),
    ('"Fuse."\n  }', '"Fuse."\n', "a `}` is missing for the `{` on line 12"),
    ('"Wait."\n  }', '"Wait." }\n  }', "closes the block too soon"),
    ("short\n}", "short\n", "a `}` is missing for the `{` on line 3"),
    ("duration: 1us", "duration=1us", "`name: value`"),
    ("1us) }", "1us)", "a `}` is missing"),
    ("finding\n}", "finding", "the text ends too soon"),
]
PIECES = [
    *"{}[]()\"'#.,:=-\\`\n\t\0é🚀\u2028",
    "```",
    "{{",
    " for ",
    " if ",
    " else ",
    " by ",
    "1e999",
    "None",
]


def problems(text):
    return compile_program([Source("a.horus", text)]).problems


def line_of(written):
    return SOUND.count("\n", 0, SOUND.index(written)) + 1


@pytest.mark.parametrize(("written", "slip", "advice"), SLIPS)
def test_a_slip_is_reported_once_with_its_fix(written, slip, advice):
    (problem,) = problems(SOUND.replace(written, slip, 1))
    assert advice in problem.message
    assert 0 <= problem.place.line - line_of(written) <= ("}" in written)


def test_independent_mistakes_are_all_reported_and_no_others():
    assert not problems(SOUND)
    unbraced = [slip for slip in SLIPS if not {"{", "}"} & set(slip[0])]
    unbraced += [("area kernels", "area kernel", "not an area"), ('"Wait."', '"{run.windwo}"', "`window`?")]
    by_line = [
        list(slips)
        for _, slips in itertools.groupby(
            sorted(unbraced, key=lambda s: line_of(s[0])), lambda s: line_of(s[0])
        )
    ]
    rng = random.Random(0)
    for _ in range(60):
        chosen, lines = [rng.choice(slips) for slips in by_line if rng.random() < 0.5], SOUND.splitlines(True)
        for written, slip, _ in chosen:
            lines[line_of(written) - 1] = lines[line_of(written) - 1].replace(written, slip, 1)
        found = problems("".join(lines))
        assert [each.place.line for each in found] == [line_of(slip[0]) for slip in chosen], "".join(lines)
        assert all(slip[2] in each.message for slip, each in zip(chosen, found, strict=True)), "".join(lines)


def mutated(rng, text):
    words = re.findall(r"\w+|\s+|.", text)
    for _ in range(rng.randint(1, 4)):
        at, other = rng.randrange(len(words)), rng.choice(words)
        words[at : at + rng.choice([0, 1, 1, 2, 9])] = [rng.choice(["", other, other, rng.choice(PIECES)])]
    return "".join(words)[: rng.choice([None, None, rng.randrange(len(text))])]


def random_text(rng):
    match rng.randrange(4):
        case 0:
            return scattered(rng, random_words(rng))[0].removeprefix("\ufeff")
        case 1:
            return "".join(rng.choices([*PIECES, *re.findall(r"\w+ ?", SOUND)], k=rng.randrange(60)))
    return mutated(rng, rng.choice([SOUND, rng.choice(built_in()).text[:3000]]))


def assert_only_our_errors(text):
    found = problems(text)
    for problem in (each for each in found if each.place.source.name == "a.horus"):
        assert 0 <= problem.place.start <= problem.place.end <= len(text)
        assert not re.search(r"\$END|__ANON|\b[LR](PAR|BRACE|SQB)\b|Token\(", problem.message)
    str(RuleError(*found)).encode()


def test_damaged_and_random_files_give_only_our_errors():
    rng = random.Random(0)
    for _ in range(100):
        assert_only_our_errors(random_text(rng))


@pytest.mark.parametrize("piece", ["(", "[", "-", "not ", "1 + ", "a.", "{", '"{', "rule r {\n", "x\n"])
def test_a_flood_of_one_piece(piece):
    assert problems(f"def f() = {piece * 1500}x")
