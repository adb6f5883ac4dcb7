"""The cases are the answer key for the rules, so their evidence must reach the graph."""

from collections import Counter

import pytest

from benchmarks.cases_found import CAUSES, top_three
from fixtures.cases import CASES
from horus_rules import Settings
from tests.traces import asking, graph_of

# Those with no trace, which are quick to write, and one with.
EVIDENCE = {
    "untuned_moe_tiles": 'any("E=512,N=336" in n.text for n in notices)',
    "speculation_caps_requests": "all(x.running == 6 and x.server.replicas == 8 for x in samples)",
    "broken_drafter": 'all(1.39 < figure(s, "acceptance_length") < 1.41 for s in servers)',
    "drafting_too_deep": "all(count(acceptances(s)) == 4 for s in servers)",
    "preemption_loop": 'all(figure(s, "preemptions") == 18 for s in servers)',
    "sliding_window_loses_prefixes": "any(x.prefix_hit_rate < 60% for x in samples)",
    "state_pool_caps_requests": "all(request_limit(s) == 9 for s in servers)",
    "duplicated_latent_cache": "all(split_width(s) == 8 for s in servers) and median_kv_usage > 90%",
    "long_prompt_blocks_the_queue": "any(x.waiting > 100 and x.running == 1 for x in samples)",
    "shared_prefix_misses_together": 'all(figure(s, "prefix_hit_rate") == 0 for s in servers)',
    "oversized_batch_limits": "count(servers) == 2 and count(benchmarks) == 2",
    "needless_sequence_parallelism": "min(s.kv_tokens for s in servers) == 784300",
    "recurring_full_collections": 'any("LONG GARBAGE" in n.text for n in notices)',
    "streaming_saturates_the_front_end": "all(b.concurrency > 2 * median_running for b in benchmarks)",
    "stuck_above_the_graph_ceiling": 'min(x.running for x in samples if x.mode == "eager") > 32',
    "recompiling_for_each_size": 'all(figure(s, "late_compilations") > 0 for s in servers)',
    "costly_prefill_graph": 'count(f for f in flags if f.effective == "tc_piecewise") == 1',
    "serial_scheduler": 'count(g for g in gaps if g.cause == "schedule") >= 23',
}


def test_there_are_thirty_in_seven_areas():
    assert sorted(Counter(case.area for case in CASES.values()).values()) == [3, 4, 4, 4, 5, 5, 5]


@pytest.mark.parametrize("slug", EVIDENCE)
def test_the_evidence_arrives(tmp_path, slug):
    paths = CASES[slug].write(tmp_path / slug)
    assert all(b"synthetic" in path.read_bytes().lower() for path in paths)
    assert [warning for warning in graph_of(*paths).notes.warnings if "synthetic" not in warning] == []
    assert asking(*paths)(EVIDENCE[slug]) is True


@pytest.mark.parametrize("slug", [slug for slug in EVIDENCE if CAUSES[slug]])
def test_its_rule_finds_the_cause(tmp_path, slug):
    """`benchmarks.cases_found` runs every rule on every case."""
    assert top_three(slug, tmp_path, Settings(select=[CAUSES[slug]])) == [CAUSES[slug]]
