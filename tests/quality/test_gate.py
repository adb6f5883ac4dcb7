"""The whole gate on a synthetic model, and on probes recorded from the real engines."""

import gzip

import pytest
from pydantic import TypeAdapter

from horus_rules.errors import HorusError
from horus_rules.lab.quality import Probe, Quality, judge
from tests.conftest import ROOT
from tests.quality.servers import SMALL, FakeServer, outcomes, probes_of, take


def changed(**settings):
    return Quality(**SMALL.model_dump() | settings)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_rounding_passes_after_three_probes(engine):
    probes = probes_of("rounding", engine)
    assert [each.arm for each in probes] == ["control", "candidate", "control"]
    assert probes[2].concurrency < probes[0].concurrency
    gate = judge([Probe.model_validate_json(each.model_dump_json()) for each in probes], SMALL)
    assert gate.outcome == "pass" and gate == judge(probes, SMALL)
    assert [judge(probes[:count], SMALL).outcome for count in range(3)] == ["undecided"] * 3


@pytest.mark.parametrize(
    ("fault", "failed"),
    [
        ("decode", {"decode", "long decode"}),
        ("long", {"long prefill", "long decode"}),
        ("lossy", {"decode", "long decode"}),
        ("wrong-answers", {"generated questions"}),
        ("nan", {"prefill", "decode", "long prefill", "long decode"}),
    ],
)
def test_a_fault_fails_its_own_checks_and_no_others(fault, failed):
    gate = judge(probes_of(fault), SMALL)
    assert gate.outcome == "fail"
    assert {name for name, outcome in outcomes(gate).items() if outcome != "pass"} == failed


def test_a_clear_failure_is_told_before_the_drift_is_known():
    assert "perplexity rose" in judge(probes_of("worse", order=("control", "candidate")), SMALL).reason


def test_a_large_drift_is_undecided_until_the_user_accepts_it():
    probes = probes_of("unsteady", control_fault="unsteady")
    gate = judge(probes, SMALL)
    assert gate.outcome == "undecided" and "controls differ" in gate.reason
    assert judge(probes, changed(max_drift=0.5)).outcome == "pass"


def test_too_little_evidence_is_undecided():
    few = changed(prompts=4, long_prompts=0, generated_questions=8)
    gate = judge(probes_of(quality=few), few)
    assert set(outcomes(gate).values()) == {"undecided"} and "at least 8" in gate.reason


def test_another_tokenizer_is_undecided():
    assert "one tokenizer" in judge(probes_of("tokenizer"), SMALL).reason


def test_a_candidate_with_a_shorter_context_has_the_control_asked_again():
    probes = probes_of(context=140)
    assert [each.long_tokens for each in probes] == [160, 100, 100, 100]
    assert judge(probes, SMALL).reason.endswith("up to 100 tokens.")


def test_the_candidate_may_come_first():
    assert judge(probes_of(order=("candidate", "control", "control")), SMALL).outcome == "pass"


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        (FakeServer("vllm", "truncated"), "31 of 32 positions"),
        (FakeServer("vllm", "no-logprobs"), "no log-probabilities"),
        (FakeServer("sglang", "no-logprobs"), "no log-probabilities"),
        (FakeServer("sglang", "nan"), "not numbers"),
        (FakeServer(context=64), "too short"),
    ],
)
def test_a_server_that_cannot_be_scored_is_an_error(server, cause):
    with pytest.raises(HorusError, match=cause):
        take(server, "control", changed(prompts=1, long_prompts=1, generated_questions=0))


def test_a_reply_that_vllm_could_not_write_counts_as_not_a_number():
    class Broken(FakeServer):
        async def ask(self, route, timeout, body=None, key=None):
            if body and "logprobs" in body:
                return 400, "Out of range float values are not JSON compliant: nan"
            return await super().ask(route, timeout, body)

    reference = probes_of("rounding", "vllm")[:1]
    gate = judge([*reference, take(Broken(), "candidate", earlier=reference)], SMALL)
    assert gate.reason.startswith("The decode check failed")


def test_the_users_text_and_questions_are_used_and_not_kept(tmp_path):
    (text := tmp_path / "text").write_text("z" * 100)
    (questions := tmp_path / "questions").write_text('{"question": "Secret: 6 * 7", "answer": 42}')
    quality, shares = changed(prompts=1, long_prompts=0, text=text, questions=questions), []
    taken = take(FakeServer(), "control", quality, progress=shares.append)
    assert taken.marks[0].right == "1" and shares == [0.5, 1]
    assert taken.prefill[0].tokens([ord("z")] * 32) == [ord("z")] * 31
    assert ord("z") not in taken.prefill[0].labels and "Secret" not in taken.model_dump_json()


@pytest.mark.parametrize(
    ("name", "outcome", "prefill", "decode"),
    [
        ("vllm-batch-size", "pass", "pass", "pass"),
        ("vllm-worse-model", "fail", "fail", "fail"),
        ("vllm-decode-fault", "fail", "pass", "fail"),
        ("sglang-batch-size", "pass", "pass", "pass"),
    ],
)
def test_real_probes(name, outcome, prefill, decode):
    text = gzip.decompress((ROOT / f"fixtures/probes/{name}.json.gz").read_bytes())
    gate = judge(TypeAdapter(list[Probe]).validate_json(text), Quality())
    assert (gate.outcome, outcomes(gate)["prefill"], outcomes(gate)["decode"]) == (outcome, prefill, decode)
