"""Scores the rules on the synthetic rebuilds of thirty public slowdowns: python -m benchmarks.cases_found."""

import tempfile
from pathlib import Path

import horus_rules
from fixtures.cases import CASES

# The rules that count as naming each case's cause.
CAUSES = {
    "untuned_moe_tiles": "untuned_moe",
    "unaligned_fp8_gemm": "shape_cliff",
    "oversized_decode_tiles": "oversized_tiles",
    "nccl_at_decode_sizes": "custom_all_reduce_off",
    "full_vocabulary_sort": "vocabulary_sort",
    "eager_draft_model": "eager_drafter",
    "speculation_caps_requests": "request_limit",
    "broken_drafter": "low_acceptance",
    "sync_between_draft_and_verify": "host_sync",
    "drafting_too_deep": "draft_depth",
    "preemption_loop": "preemption_loop",
    "sliding_window_loses_prefixes": "prefix_hits_collapse",
    "state_pool_caps_requests": "state_pool_limit",
    "duplicated_latent_cache": "duplicated_kv",
    "serial_scheduler": "scheduler_gaps",
    "long_prompt_blocks_the_queue": "head_of_line_blocking",
    "shared_prefix_misses_together": "prefix_reuse_lost",
    "oversized_batch_limits": "oversized_limits",
    "hot_experts": "hot_experts",
    "exposed_all_to_all": "unhidden_all_to_all",
    "tokens_dispatched_by_every_rank": "duplicated_dispatch",
    "needless_sequence_parallelism": None,
    "handshakes_over_gloo": "host_handshakes",
    "recurring_full_collections": "long_garbage_collections",
    "cpu_quota_throttling": "starved_threads",
    "streaming_saturates_the_front_end": "slow_front_end",
    "stuck_above_the_graph_ceiling": "stuck_above_graphs",
    "recompiling_for_each_size": "recurring_compilation",
    "hidden_from_the_compiler": "unfused_chains",
    "costly_prefill_graph": "graph_regression",
}


def top_three(slug: str, folder: Path, settings: horus_rules.Settings | None = None) -> list[str]:
    CASES[slug].write(folder)
    if CASES[slug].compared:
        return horus_rules.check(folder / "slow", baseline=folder / "fast", settings=settings).top
    return horus_rules.check(folder, settings=settings).top


def main() -> None:
    found = 0
    for slug in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            top = top_three(slug, Path(scratch) / slug)
        found += CAUSES[slug] in top
        print(f"{slug:36}{'found ' if CAUSES[slug] in top else 'MISSED'}  {', '.join(top) or 'no finding'}")
    print(f"{found} of {len(CASES)} synthetic cases have their cause among the top three.")


if __name__ == "__main__":
    main()
