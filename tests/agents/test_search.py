import pytest

from horus_rules.agents.campaign import Attempt
from horus_rules.agents.search import next_trial
from horus_rules.agents.specialists import Specialist
from horus_rules.engines.serving import ENGINES
from tests.agents.world import NOTHING, finding, remedy


def searched(found, most, score=lambda value: 1):
    report = NOTHING.model_copy(update={"findings": [finding("rule", 0.5, found)]})
    (offer,) = Specialist("scheduling", report, ENGINES["vllm"], 0.02).offers()
    tried = []
    while proposal := next_trial(offer, tried, most):
        (value,) = proposal.values.values()
        tried.append(Attempt(number=len(tried) + 1, round=1, proposal=proposal, screened=score(value)))
    return [attempt.proposal for attempt in tried]


@pytest.mark.parametrize(
    ("found", "spellings"),
    [
        (
            remedy(search={"choices": ["b", "c d"]}, backend="a"),
            {"--backend a", "--backend b", "--backend 'c d'"},
        ),
        (
            remedy(search={"low": 1, "high": 3}, **{"group.n": 2}),
            {"--group.n=1", "--group.n=2", "--group.n=3"},
        ),
        (remedy(search={"low": 1, "high": 2}, VLLM_N=3), {"VLLM_N=1", "VLLM_N=2", "VLLM_N=3"}),
        (remedy(search={"choices": [True, False]}, fast=True), {"--fast", "--no-fast"}),
    ],
)
def test_a_small_space_is_tried_once_through(found, spellings):
    proposals = searched(found, most=10)
    assert proposals[0].summary == found.changes[0].spelling
    assert sorted(proposal.summary for proposal in proposals) == sorted(spellings)


def test_it_turns_away_from_what_did_badly_with_values_that_a_person_would_type():
    found = remedy(search={"low": 0.3, "high": 0.9}, share=0.6)
    high, low = (
        [each.values["share"] for each in searched(found, 10, lambda v, s=s: 2 + s * v)] for s in (1, -1)
    )
    assert len(set(high)) == 10 and all(0.3 <= v <= 0.9 and v == float(f"{v:.2g}") for v in high)
    assert sum(high) > sum(low) + 0.5
