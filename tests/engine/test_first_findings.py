"""The real engines with one bad setting each: it is the first finding, and its remedy cures it."""

import shlex

import pytest

import horus_rules
from fixtures.engine_faults import SETTINGS, capture

pytestmark = pytest.mark.engine

RULES = {"limit": "request_limit", "starved": "kv_capacity", "noprefix": "prefix_cache_off"}


@pytest.fixture(scope="module", params=SETTINGS)
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def reports(engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp(engine)
    return {
        name: horus_rules.check(capture(engine, SETTINGS[engine][name].split(), folder / name))
        for name in RULES
    }


def option_of(words):
    return words[0].partition("=")[0].replace("--no-", "--", 1)


def remedied(engine, reports):
    """The three bad settings together, after the first remedy with flags that each was given."""
    flags = {option_of(words): words for words in (SETTINGS[engine][name].split() for name in RULES)}
    for name, rule in RULES.items():
        findings = (finding for finding in reports[name].findings if finding.rule == rule)
        changes = next(
            (remedy.changes for finding in findings for remedy in finding.remedies if remedy.changes), None
        )
        assert changes, f"{rule} gave no flag to change"
        for change in changes:
            words = shlex.split(change.spelling)
            flags.pop(option_of(words), None)
            if change.action == "set":
                flags[option_of(words)] = words
    return [word for words in flags.values() for word in words]


@pytest.mark.parametrize("setting", RULES)
def test_the_bad_setting_is_the_first_finding(reports, setting):
    assert [finding.rule for finding in reports[setting].findings][:1] == [RULES[setting]]


def test_the_engine_accepts_the_remedies_and_is_then_well_set(engine, reports, tmp_path):
    report = horus_rules.check(capture(engine, remedied(engine, reports), tmp_path / "well"))
    assert {finding.rule for finding in report.findings}.isdisjoint(RULES.values())
    assert {cleared.rule for cleared in report.cleared} >= set(RULES.values())
