import json
import zipfile

import pytest

from horus_rules.authoring.lint import lint, warnings_in
from horus_rules.authoring.new import new_rule
from horus_rules.lang.blocks import SUBJECTS
from horus_rules.lang.program import compile_program
from horus_rules.lang.source import Source

SOUND = new_rule("mine")
FOUND = '[k for k in d.kernels if k.family == "sampling"]'
ADVICE = "    watch decode_step_time"
ENGINE = {
    "vllm/engine/arg_utils.py": """
class EngineArgs:
    def add_cli_args(parser):
        parser.add_argument("--oven-heat", "--warmth", default=180)
""",
    "vllm/bake.py": "heat = 1\ntrays = 2\ntrays = 2\n",
}


def changed(old, new):
    assert old in SOUND
    return SOUND.replace(old, new, 1)


def warnings(text):
    source = Source("mine.horus", text)
    return [
        (each.place.text, each.message) for each in warnings_in(compile_program([source]).sound(), source)
    ]


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.horus").write_text(SOUND)
    return tmp_path / "mine.horus"


@pytest.mark.parametrize("subject", SUBJECTS)
def test_a_new_rule_passes_as_it_stands(cli, tmp_path, subject):
    assert cli("rules", "new", "fresh", "--for", subject, "--area", "kv", "-o", tmp_path).exit_code == 0
    assert "area kv" in (tmp_path / "fresh.horus").read_text()
    assert "2 tests passed" in cli("rules", "test", tmp_path).stdout
    assert cli("rules", "lint", "--strict", tmp_path).exit_code == 0
    assert cli("rules", "fmt", "--check", tmp_path).exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("mine",), "already exists"),
        (("../up",), "cannot name a rule"),
        (("launch_bound",), "built-in rule"),
        (("other", "--area", "kernel"), "did you mean `kernels`?"),
        (("other", "--for", "steps"), "choose from devices"),
    ],
)
def test_new_refuses(cli, mine, arguments, message):
    result = cli("rules", "new", *arguments)
    assert result.exit_code == 2 and message in result.stderr
    assert list(mine.parent.iterdir()) == [mine] and mine.read_text() == SOUND


def test_list(cli, mine):
    listing = cli("rules", "list", "--rules", mine, "--ignore", "graphs", "--format", "json").stdout
    listed = {each.pop("rule"): each for each in json.loads(listing)}
    assert listed["mine"] == {
        "area": "kernels",
        "title": "Sampling kernels fill much of the window",
        "pack": None,
        "file": str(mine),
        "selected": True,
    }
    assert (listed["launch_bound"]["pack"], listed["launch_bound"]["selected"]) == ("built-in", False)
    assert (
        f"{len(listed) - 1} rules, {len(listed) - 2} not"
        in cli("rules", "list", "--select", "launch_bound").stdout
    )


def test_explain_a_rule(cli, mine):
    command = ("rules", "explain", "mine", "--rules", mine, "--set", "mine.limit=9%")
    rule = json.loads(cli(*command, "--format", "json").stdout)
    assert [(each["name"], each["default"], each["value"]) for each in rule["parameters"]] == [
        ("mine.limit", "5%", "9%")
    ]
    assert "kernels" in rule["needs"] and rule["remedies"][0]["answers"] == "changed" and not rule["source"]
    text = cli(*command, "--source").stdout
    assert "mine.limit = 9%  (default 5%)" in text and "rule mine {" in text


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("busy_share", "sum(d.busy for d in devices)"),
        ("graph_kernels", "--cuda-graph-trace=node"),
        ("idle", "idle(d: Device, cause: Text)"),
        ("percentile", "percentile(xs, 99%)"),
        ("Gap", "blocker"),
        ("steps", "kind of evidence"),
        ("lanch_bound", "did you mean `launch_bound`?"),
    ],
)
def test_explain_other_names(cli, name, shown):
    assert shown in cli("rules", "explain", name).output


@pytest.mark.parametrize(
    ("text", "underlined", "message"),
    [
        (
            changed("  when", "  let k = 1\n  let z = [k for k in found]\n  evidence z\n  when"),
            "k",
            "never used",
        ),
        (changed("share > limit", "share > 5%"), "limit", "never used"),
        ("param spare = 1\n" + SOUND, "spare", "never used"),
        (changed("  because", "  # because"), "mine", "add `because"),
        (changed("  else", "  # else"), "mine", "add `else"),
        (changed("    risk", "    # risk"), "simpler_sampling", "has no `risk`"),
        (
            changed("  caveat", '  caveat "Seldom."  #').replace("bound found", "bound None"),
            "bound None",
            "say in `caveat`",
        ),
        (changed("expect cleared", "expect needs"), "mine", "no test in which it stays silent"),
        (
            changed("expect finding bound 20% within 1%", "expect cleared"),
            "mine",
            "no test in which it fires",
        ),
        (SOUND.partition("  remedy")[0] + "}\ntest" + SOUND.partition("\ntest")[2], "mine", "has no remedy"),
        (SOUND.replace("found", "gaps"), "gaps", "hides the collection"),
        (SOUND.replace("found", "idle"), "idle", "hides the function"),
    ],
    ids=lambda value: "rule" if "\n" in value else value,
)
def test_each_warning_has_a_place_and_a_fix(text, underlined, message):
    ((place, said),) = warnings(text)
    assert place == underlined and message in said


def test_a_name_read_only_in_a_message_is_used():
    assert warnings(changed('  say "', '  let n = 2\n  say "{n} ')) == []
    assert warnings(changed("  when", "  let n = 2\n  when").replace('title "', 'title "{n} '))[0][0] == "n"


def test_imports(mine):
    (mine.parent / "helpers.horus").write_text("param used = 1\nparam spare = 2\n")
    mine.write_text("from helpers import used, spare as other\n" + changed("> limit", "> limit * used"))
    linted = lint([mine, mine.parent / "helpers.horus"])
    assert not linted.errors and [each.place.text for each in linted.warnings] == ["other"]


@pytest.mark.parametrize(
    ("found", "is_quadratic"),
    [
        ("[k for k in d.kernels for c in d.copies if c.start < k.start]", True),
        ("[k for k in d.kernels if any(c.end > k.start for c in copies)]", True),
        ("[k for k in d.kernels if any(k.step.start < g.end for g in gaps if g.cause == 'gc')]", True),
        ("[k for k in d.kernels for c in d.copies if c.step == k.step]", False),
        ("[k for s in d.steps for k in s.kernels]", False),
        ("[k for k in d.kernels if k.duration > median(x.duration for x in k.device.kernels)]", False),
        ("[k for k in d.kernels if k in [c.next for c in d.kernels]]", False),
        ("[k for g in group(x for x in d.kernels by x.name) for k in g.items]", False),
        ("[k for s in stretches(x for x in d.kernels by x.family) for k in s.items]", False),
    ],
)
def test_pairing_all_with_all(found, is_quadratic):
    assert ["quadratic" in said for _, said in warnings(changed(FOUND, found))] == [True] * is_quadratic


def test_lint_finds_every_mistake_in_one_pass(cli, mine):
    assert cli("rules", "lint", mine).stdout == "No problems in 1 file.\n"
    mine.write_text(changed("  else", "  # else"))
    assert [cli("rules", "lint", mine, *strict).exit_code for strict in ((), ["--strict"])] == [0, 1]
    broken = (
        SOUND.replace("mine", "broken").replace("k.family", "k.famly").replace("  because", "  # because")
    )
    mine.write_text(changed("duration: 800us", "durration: 800us") + broken)
    result = cli("rules", "lint", mine, "--format", "json")
    found = [(each["severity"], each["text"]) for each in json.loads(result.stdout)]
    assert found == [("error", "durration"), ("error", "famly"), ("warning", "broken")]
    assert result.exit_code == 1 and "^^^^^\n" in cli("rules", "lint", mine).stdout


def test_the_examples_have_no_errors(corpus):
    linted = lint(sorted((corpus.parent / "examples").glob("*.horus")))
    assert (linted.files, linted.errors) == (3, [])


@pytest.mark.parametrize("packed", [False, True])
def test_flags_and_patches_are_checked_against_the_source(mine, tmp_path, packed):
    with zipfile.ZipFile(tmp_path / "vllm.whl", "w") as wheel:
        for name, text in ENGINE.items():
            wheel.writestr(name, text)
        wheel.extractall(tmp_path / "engine")
    clauses = """
        vllm set oven_heat = 1  vllm set warmth = 1  vllm set NCCL_ALGO = "Ring"  sglang set anything = 1
        vllm patch "bake.py" replace "heat = 1" with "heat = 2"
        vllm set oven_haet = 1  vllm unset VLLM_COLD
        vllm patch "bak.py" replace "a" with "b"
        vllm patch "bake.py" replace "cold" with "b"
        vllm patch "bake.py" replace "trays" with "b"
    """
    mine.write_text(changed(ADVICE, clauses + ADVICE))
    errors = lint([mine], engine_sources=[tmp_path / ("vllm.whl" if packed else "engine")]).errors
    expected = ["mean `oven_heat`?", "`VLLM_COLD`", "mean `bake.py`?", "does not hold", "2 times"]
    assert [part in error.message for part, error in zip(expected, errors, strict=True)] == [True] * 5
