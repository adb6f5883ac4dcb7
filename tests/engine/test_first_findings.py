"""The real engines with one bad setting each: it is the first finding, and its remedy cures it."""

import re
import shlex

import pytest

import horus_rules
from fixtures.engine_faults import SETTINGS, capture
from fixtures.engine_pilot import write_pilot
from horus_rules import experiments

pytestmark = pytest.mark.engine

RULES = {"limit": "request_limit", "starved": "kv_capacity", "noprefix": "prefix_cache_off"}
# For 4,096 tokens. With the cache's size in the command, `verify` needs two starts fewer.
PINS = {"vllm": ("--num-gpu-blocks-override", 128), "sglang": ("--max-total-tokens", 4096)}
BRIEF = {
    r"(?m)^requests = .*": "requests = 4",
    r"(?m)^output-tokens = 24": "output-tokens = 4",
    r"long-prompts = .*": "long-prompts = 0",
    r"generated-questions = .*": "generated-questions = 0",
}


@pytest.fixture(scope="module", params=SETTINGS)
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def folder(engine, tmp_path_factory):
    return tmp_path_factory.mktemp(engine)


@pytest.fixture(scope="module")
def reports(engine, folder):
    flags = {name: SETTINGS[engine][name].split() for name in RULES}
    flags["limit"] += [PINS[engine][0], str(PINS[engine][1])]
    return {name: horus_rules.check(capture(engine, flags[name], folder / name)) for name in RULES}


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


@pytest.mark.parametrize("engine", ["sglang"], indirect=True)
def test_verify_makes_controlled_runs_of_the_first_remedy(reports, folder):
    """Two pairs decide nothing about speed. On vLLM, test_optimize.py goes on to the verdict."""
    pilot = write_pilot(folder / "limit", folder / "pilot.toml", pairs=2)
    for pattern, brief in BRIEF.items():
        pilot.write_text(re.sub(pattern, brief, pilot.read_text()))
    (entry,) = experiments.verify(pilot)
    verdict = entry.verdict
    assert (verdict.result, verdict.valid_pairs, len(verdict.pairs)) == ("open", 2, 2), verdict
    assert (verdict.effect.shown, verdict.gate.outcome) == (True, "pass"), verdict
    for arm in verdict.arms.values():
        assert arm.kv_tokens == [4096] and arm.levels[0].cache_hits is not None
    first = horus_rules.check(folder / "limit", notebook=folder / experiments.NOTEBOOK_NAME).findings[0]
    assert [(trial.experiment, trial.ratio) for trial in first.trials] == [(entry.id, verdict.ratio)]
