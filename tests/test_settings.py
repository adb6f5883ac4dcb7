import json

import pytest

from tests.rule_files import norms_trace, rule, write

LIMITED = 'param limit = 50%  when covered(norms) / d.window > limit  bound norms  say "x"'


@pytest.fixture
def check(cli, tmp_path, monkeypatch):
    """Runs in a folder below the settings, with the pack `team` at hand."""
    write(tmp_path, team__a=rule("norm_a", LIMITED), team__more__b=rule("norm_b"))
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    trace = norms_trace(tmp_path / "t.json")

    def run(settings, *arguments, name="horus.toml", encoding="utf-8"):
        (tmp_path / name).write_bytes(settings.encode(encoding))
        result = cli("check", trace, "--format", "json", *arguments)
        result.report = json.loads(result.stdout or "{}")
        result.ranks = {finding["rule"]: finding["ranks"] for finding in result.report.get("findings", ())}
        return result

    return run


TEAM = 'packs = ["team"]\nselect = ["pack:team"]\n'


def test_packs_selection_and_thresholds(check, tmp_path):
    assert check(TEAM).ranks == {"norm_a": [2], "norm_b": [0, 1, 2]}
    lowered = TEAM + 'ignore = ["*_b"]\n[thresholds]\nnorm_a.limit = "20%"\n'
    result = check(lowered.replace("\n", "\r\n"), encoding="utf-8-sig")
    assert result.ranks == {"norm_a": [1, 2]}
    assert result.report["settings"]["file"] == str(tmp_path / "horus.toml")
    assert {"norm_b", "launch_bound"} <= set(result.report["settings"]["ignored"])
    assert check(lowered, "--set", "norm_a.limit=0.05").ranks == {"norm_a": [0, 1, 2]}
    assert check(TEAM, "--select", "norm_b,kv", "--ignore", "kv").ranks == {"norm_b": [0, 1, 2]}
    assert check("nonsense", "--config", "none", "--select", "kv").exit_code == 0


def test_a_pattern_ignores_packs(check):
    assert (
        check('packs = ["team"]\nselect = ["kernels"]\nignore = ["pack:te*"]')
        .ranks.keys()
        .isdisjoint(["norm_a", "norm_b"])
    )
    assert list(check(TEAM + 'ignore = ["pack:other*", "pack:built*"]').ranks) == ["norm_a", "norm_b"]


def test_pyproject(check):
    assert list(check(f"[project]\n[tool.horus-rules]\n{TEAM}", name="pyproject.toml").ranks) == [
        "norm_a",
        "norm_b",
    ]


def test_a_suppression_has_a_reason_and_passes_the_gate(check, tmp_path):
    suppress = TEAM + 'ignore = ["norm_a"]\n[[suppress]]\nrule = "norm_b"\nreason = "Known."\n'
    result = check(suppress, "--fail-above", "5%")
    assert (result.exit_code, result.ranks, result.report["suppressed"][0]["reason"]) == (0, {}, "Known.")
    assert check(suppress + 'up-to = "59%"', "--fail-above", "5%").exit_code == 1
    write(tmp_path, team__c=rule("norm_c", 'supersedes norm_b  when true  bound 1%  say "x"'))
    assert list(check(suppress.replace("norm_b", "norm_c") + 'up-to = "2%"').ranks) == ["norm_c"]


def test_a_limit_that_no_rule_can_meet(check):
    result = check(TEAM + 'time-limit = "1us"')
    assert (result.exit_code, [each["rule"] for each in result.report["failed"]]) == (0, ["norm_a", "norm_b"])


def test_an_installed_pack_runs_and_its_python_does_not(check, tmp_path, monkeypatch):
    site = tmp_path / "site"
    write(site, acme_rules__helpers="def some(n: Count) = n > 0", acme_rules__r=rule("acme_rule"))
    (site / "acme_rules/__init__.py").write_text("raise SystemExit")
    (site / "acme-1.dist-info").mkdir()
    (site / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (site / "acme-1.dist-info/entry_points.txt").write_text("[horus_rules.packs]\nacme = acme_rules\n")
    monkeypatch.syspath_prepend(site)
    write(
        tmp_path, mine="from acme.helpers import some\n" + rule("mine", 'when some(d.rank) bound 1% say "x"')
    )
    result = check('select = ["pack:acme", "mine"]', "--rules", tmp_path / "mine.horus")
    assert result.ranks == {"acme_rule": [0, 1, 2], "mine": [1, 2]}
    assert list(check('packs = ["team"]\nignore = ["pack:acme", "pack:built-in"]').ranks) == [
        "norm_a",
        "norm_b",
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("\nselct = []", "horus.toml: line 2: `selct` is not a setting; did you mean `select`?"),
        ('select = "kv"', "`select` must be a list"),
        (
            'ignore = ["launchbound"]',
            "line 1: `launchbound` is no rule, area or pack; did you mean `launch_bound`?",
        ),
        ('packs = ["teem"]', "`teem` is neither a folder nor installed"),
        (TEAM + '[thresholds]\nnorm_a.limt = "5%"', "line 4: `norm_a.limt` is not a parameter; did you mean"),
        (TEAM + '[thresholds]\nnorm_a.limit = "5us"', "cannot mix a share and a duration"),
        (TEAM + "[thresholds]\nnorm_a.limit = 5", "write `5%` if that is meant"),
        (TEAM + "[thresholds]\nnorm_a.limit = 5%", "not valid TOML"),
        ('[[suppress]]\nrule = "launch_bound"', "`suppress.reason` must be given"),
        ('[[suppress]]\nrule = "gone"\nreason = "x"', "line 2: there is no rule `gone`"),
        ("time-limit = 5", "`5` is not a duration"),
        ("version = 2", "needs a later horus-rules"),
    ],
)
def test_a_mistake_names_its_place(check, settings, message):
    result = check(settings)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
