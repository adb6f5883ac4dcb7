import codecs
import random
import re

import pytest
import typer
from typer.testing import CliRunner

from horus_rules.cli.rules_fmt import fmt
from horus_rules.lang.formatting import format_source
from horus_rules.lang.parser import parse_file
from horus_rules.lang.source import RuleError, Source
from tests.editor.texts import built_in, random_words, scattered, words_of

LAID_OUT = """\
# At the top.

from .lib import a, b as c

param limit = 5% "Why."  # trailing
def pick(k: Kernel, others: [Kernel]) -> [Kernel] =
  first_of_several_long_names(k) if k.family == "gemm"
  else second_of_several_long_names(k) if k.family == "moe"
  else -others.x

rule r {  # on the brace
  needs a, b

  # above a clause
  let xs = [
    k.duration
    for k in d.kernels  # on a loop
    # above a condition
    if k.family not in ["gemm", "moe"] and k.next is not None
    # at the end
  ]
  let ys = f(
    (a: 1, b: 2),
    (3 + 4) * 5,
  )
  when covered(some_kernels_with_a_long_name) / d.window > limit and count(kernels_with_a_long_name) > 100
    or not quiet_enough_to_pass
  say "One"
    "and two." if a
  remedy m {
    vllm set a.b = 1 search 1 to 8
    sglang patch "a.py"
      replace ```
x = 1
```
      with "y"
  }
  # last
}
rule empty {}

test "t" for r {
  given repeat 3 as i { kernel(duration: 1us) gap() }
  expect finding bound 4% within 1% confidence high ranks [0, 1]
}
# At the bottom.
"""


def formatted(text):
    return format_source(Source("a.horus", text))


def meaning(text):
    return parse_file(Source("a.horus", text.removeprefix("\ufeff").replace("\r\n", "\n")))


def assert_kept(text, comments):
    once = formatted(text)
    assert formatted(once) == once
    assert meaning(once).declarations == meaning(text).declarations
    assert re.findall(r"#+ ?note .*", once) == comments
    assert not re.search(r"\n\n\n|[ \t\r]\n|^\n", re.sub(r"(?s)```.*?```", "code", once))


def test_the_style():
    assert formatted(LAID_OUT) == LAID_OUT
    assert formatted(re.sub(r"(?m)^ +", "\t", LAID_OUT).replace("\n\n", "\n\n\n")) == LAID_OUT
    assert formatted("rule r{\n\narea  host when(a . b)>f( 1 ,2 )\n\n}") == (
        "rule r {\n  area host\n  when (a.b) > f(1, 2)\n}\n"
    )
    assert formatted(" \n") == ""


def test_the_examples_are_in_the_style(corpus):
    examples = [Source.read(path) for path in (corpus.parent / "examples").glob("*.horus")]
    assert examples and [format_source(each) for each in examples] == [each.text for each in examples]


def test_built_in_rules_survive_any_spacing():
    rng = random.Random(0)
    for source in rng.sample(built_in(), 8):
        assert_kept(*scattered(rng, words_of(source.text)))


def test_random_files_survive_any_spacing():
    rng = random.Random(1)
    texts = [scattered(rng, random_words(rng)) for _ in range(60)]
    sound = [(text, comments) for text, comments in texts if not meaning(text).problems]
    assert len(sound) > 50
    for text, comments in sound:
        assert_kept(text, comments)


def test_lines_are_not_joined_where_that_changes_a_string():
    with pytest.raises(RuleError, match="a lone"):
        formatted('def f() = g("{",\n "}")')


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (app := typer.Typer()).command()(fmt)
    return lambda *arguments, **more: CliRunner().invoke(app, arguments, catch_exceptions=False, **more)


def test_only_files_that_change_are_written(run, tmp_path):
    texts = {
        "good": "param a = 1\n",
        "ugly": "param  a=1",
        "broken": "param  a = = 1",
        ".hidden/x": "param  a=1",
    }
    (tmp_path / ".hidden").mkdir()
    for name, text in texts.items():
        (tmp_path / f"{name}.horus").write_text(text)
    good, ugly = tmp_path / "good.horus", tmp_path / "ugly.horus"
    ugly.chmod(0o640)
    inode = good.stat().st_ino

    assert run("--check", "good.horus").exit_code == 0
    shown = run("--diff", "ugly.horus")
    assert shown.exit_code == 1 and "-param  a=1\n+param a = 1\n" in shown.stdout
    assert ugly.read_text() == texts["ugly"]

    result = run()
    assert result.exit_code == 2 and "broken.horus:1:12" in result.stderr
    assert {name: (tmp_path / f"{name}.horus").read_text() for name in texts} == texts | {
        "ugly": texts["good"]
    }
    assert (ugly.stat().st_mode & 0o777, good.stat().st_ino) == (0o640, inode)
    assert len(list(tmp_path.iterdir())) == len(texts)


@pytest.mark.parametrize(
    ("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]
)
def test_a_file_keeps_its_encoding_and_its_link(run, tmp_path, mark, encoding):
    (target := tmp_path / "target").write_bytes(mark + "param a=1µs\r\n".encode(encoding))
    (tmp_path / "link.horus").symlink_to(target)
    assert run().exit_code == 0
    assert target.read_bytes() == mark + "param a = 1µs\r\n".encode(encoding)


def test_standard_input_and_a_missing_file(run):
    assert run("-", input="\ufeffparam a=1\r\n").stdout == "param a = 1\n"
    assert run("-", "--check", input="param a=1").exit_code == 1
    assert "absent.horus: cannot be read" in run("absent.horus").stderr
