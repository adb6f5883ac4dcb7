"""The schedule and the verdict, on synthetic runs."""

import pytest

from horus_rules.units import MS
from tests.verify.pilots import TABLES
from tests.verify.world import CLAIM, World, only

TARGETS = 'ttft = "200ms"\nuser-speed = 40'


def test_a_gain_is_kept_after_sizing_and_balanced_pairs():
    world = World(claim=CLAIM)
    verdict = world.play()
    assert (verdict.result, verdict.status, verdict.outcome) == ("kept", "VERDICT", "better")
    assert verdict.interval[0] < 1.5 < verdict.interval[1] and verdict.noise < 0.001
    assert [run.title for run in world.runs[:6]] == [
        *("control, sizing", "candidate, sizing"),
        *("control, pair 1", "candidate, pair 1", "candidate, pair 2", "control, pair 2"),
    ]
    assert [run.title for run in world.runs[8:]] == ["candidate, profiled"]
    assert [run.number for run in world.runs if run.probe] == [3, 4, 6]
    assert verdict.effect.proofs == ["`max_num_seqs` went from 1 to 4"]
    assert (verdict.mechanism.moved, verdict.ceiling, verdict.above_bound, verdict.warnings) == (
        True,
        2,
        False,
        [],
    )


@pytest.mark.parametrize(("ratio", "outcome"), [(1, "equivalent"), (0.8, "worse")])
def test_no_gain_refutes_the_lever(ratio, outcome):
    verdict = World(ratio).play()
    assert (verdict.result, verdict.status, verdict.outcome) == ("refuted", "REFUTED", outcome)


def test_undecided_stays_open_and_goes_on_with_more_budget():
    world = World(
        1.05,
        lambda s: (
            {"level": {"whole_run": (100, 106, 94)[s.pair % 3]}}
            if s.arm == "control" and s.kind == "timed"
            else {}
        ),
    )
    verdict = world.play(3)
    assert (verdict.result, verdict.status, verdict.valid_pairs) == ("open", "DRAFT", 3)
    assert f"About {verdict.more_pairs} more pairs" in verdict.reason
    first_runs = list(world.runs)
    assert world.play(24).result == "kept" and world.runs[:8] == first_runs


def test_a_gain_above_the_bound_and_a_metric_that_stood_still_are_flagged():
    verdict = World(3, only("candidate", watched=2), claim=CLAIM).play()
    assert (verdict.result, verdict.above_bound, verdict.mechanism.moved) == ("kept", True, False)
    assert [warning[:30] for warning in verdict.warnings] == [
        "The gain is above the finding'",
        "`median_running` did not move ",
    ]


def test_the_control_is_profiled_too_when_the_evidence_is_not_of_it():
    world = World(odd=only("control", watched=4), claim=CLAIM.model_copy(update={"before": None}))
    mechanism = world.play().mechanism
    assert (mechanism.control, mechanism.candidate) == (4, 8)


def test_a_change_that_the_engine_undoes_costs_two_starts_and_refutes_nothing():
    world = World(odd=only("candidate", flags={"max_num_seqs": "1"}))
    verdict = world.play()
    assert (verdict.result, verdict.status, len(world.runs)) == ("no effect", "DRAFT", 2)
    assert "`max_num_seqs` is 1 in both" in verdict.reason


@pytest.mark.parametrize(
    ("log", "logged", "result"),
    [(None, None, "open"), ("loaded", True, "refuted"), ("loaded", False, "no effect")],
)
def test_a_change_that_the_server_does_not_show_needs_a_line_of_its_log(log, logged, result):
    verdict = World(1, only("candidate", logged=logged), change="NCCL_ALGO=Tree", log=log).play()
    assert verdict.result == result


def test_a_setting_that_is_new_at_every_start_voids_nothing_and_proves_nothing():
    names = iter(range(100))
    verdict = World(1, lambda start: {"flags": {"nonce": str(next(names))}}, change="NCCL_ALGO=Tree").play()
    assert (verdict.outcome, verdict.effect.shown, len(verdict.pairs)) == (
        "equivalent",
        None,
        verdict.valid_pairs,
    )


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        ({"flags": {"chunked": "false"}}, "`chunked` was false in this start of the candidate, and unset"),
        ({"level": {"output_tokens": 23}}, "24 output tokens for the control and 23 for the candidate"),
        ({"level": {"input_tokens": 31}}, "32 prompt tokens for the control and 31"),
        ({"level": {"failed": 1}}, "0 of the control's requests failed, and 1 of the candidate's"),
        ({"level": {"cache_hits": 0.6}}, "served 0% for the control and 60% for the candidate"),
        ({"level": {"was_reset": False}}, "prefix cache could not be reset"),
        ({"level": {"whole_run": None}}, "did not count its tokens"),
        ({"version": "1.1"}, "version went from 1.0 to 1.1"),
        ({"machine": {"host": "b"}}, "different machines"),
    ],
)
def test_a_run_that_differs_is_void_and_its_pair_is_replaced(odd, reason):
    verdict = World(odd=only("candidate", 1, **odd)).play()
    assert [pair.number for pair in verdict.pairs if pair.void] == [2] and reason in verdict.pairs[1].void
    assert (verdict.result, verdict.valid_pairs) == ("kept", 3)


def test_an_odd_flag_can_be_declared_harmless():
    verdict = World(odd=only("candidate", 1, flags={"a.b": "1"}), server='ignore-flags = "a.*"').play()
    assert len(verdict.pairs) == verdict.valid_pairs


def test_what_voids_every_pair_stops_the_experiment():
    verdict = World(odd=only("candidate", flags={"dtype": "fp8"})).play()
    assert (verdict.result, len(verdict.pairs), verdict.ratio) == ("open", 2, None)
    assert "`dtype` went from bf16 to fp8, which the change did not ask for" in verdict.reason


def test_cache_hits_may_differ_within_what_the_prompts_share_or_by_design():
    def odd(start):
        return {"level": {"shared_prefix": 0.7, "cache_hits": 0.7 if start.arm == "candidate" else 0.4}}

    verdict = World(odd=odd).play()
    assert verdict.result == "kept" and "40% of the control's prompt tokens, and 70%" in verdict.warnings[0]
    assert (
        World(odd=only("candidate", level={"cache_hits": 0.6}), change="--enable-prefix-caching")
        .play()
        .result
        == "kept"
    )


@pytest.mark.parametrize(("engine", "tokens"), [("vllm", 11_872), ("sglang", 11_880)])
def test_both_arms_are_pinned_to_the_smaller_cache(engine, tokens):
    verdict = World(odd=only("candidate", room=12_000), engine=engine).play()
    assert [(arm.kv_tokens, arm.unpinned_kv_tokens) for arm in verdict.arms.values()] == [
        ([tokens], 16_000),
        ([tokens], 12_000),
    ]
    assert "Left to itself the control has a KV cache of 16,000 tokens" in verdict.warnings[0]


def test_a_start_with_no_room_for_the_pin_is_void_and_lowers_it():
    world = World(odd=only("control", 1, room=15_000), engine="sglang")
    verdict = world.play()
    assert "not the size it was pinned to" in verdict.pairs[1].void
    assert [run.kv_tokens for run in world.runs[2:]] == [16_000] * 3 + [15_000] + [14_850] * 4


def test_a_pin_is_a_whole_number_of_pages():
    verdict = World(odd=only("candidate", room=12_032), engine="sglang", flags="--page-size 64").play()
    assert (verdict.result, len(verdict.pairs), verdict.arms["control"].kv_tokens) == ("kept", 3, [11_904])


def test_a_cache_that_grows_is_pinned_with_room_to_spare():
    world = World(odd=lambda start: {"flags": {"enable_extensible_kv_cache": str(not start.pins).lower()}})
    assert world.play().arms["control"].kv_tokens == [14_400]


def test_which_api_process_answered_is_no_setting():
    verdict = World(odd=lambda start: {"flags": {"_api_process_rank": str((start.pair or 0) % 2)}}).play()
    assert (verdict.result, len(verdict.pairs)) == ("kept", 3)


@pytest.mark.parametrize(
    ("ratio", "room", "tokens", "result"),
    [
        (1, 32_000, 32, "refuted"),
        (1, 32_000, 90_000, "open"),
        (1.5, 8000, 90_000, "open"),
        (1.5, 15_000, 90_000, "kept"),
    ],
)
def test_equal_caches_settle_nothing_where_the_load_could_use_the_difference(ratio, room, tokens, result):
    def odd(start):
        return {"level": {"input_tokens": tokens}} | ({"room": room} if start.arm == "candidate" else {})

    verdict = World(ratio, odd).play()
    assert (verdict.result, "--cache own" in verdict.reason) == (result, result == "open")


def test_where_the_cache_is_the_change_each_arm_keeps_its_own():
    world = World(odd=only("candidate", room=32_000), change="--kv-cache-dtype fp8")
    verdict = world.play()
    assert world.design.own_cache and verdict.result == "kept"
    assert [arm.kv_tokens for arm in verdict.arms.values()] == [[16_000], [32_000]]


def test_commands_that_fix_the_cache_need_no_sizing():
    world = World(flags="--max-num-seqs 1 --max-total-tokens 8000", engine="sglang")
    assert world.play().result == "kept" and {(run.kind, run.kv_tokens) for run in world.runs} == {
        ("timed", 8000)
    }


def test_side_by_side_the_arms_swap_gpus():
    world = World(server='gpus = "0"\nsecond-gpus = "1"')
    world.play()
    assert [run.slot for run in world.runs if run.arm == "control"] == [0, 0, 1, 0]
    assert [run.slot for run in world.runs if run.arm == "candidate"] == [1, 1, 0, 1]


@pytest.mark.parametrize(
    ("control", "candidate", "result"),
    [
        ({}, {"ttft_ns": 199 * MS, "user_speed": 40}, "kept"),
        ({}, {"ttft_ns": 201 * MS}, "rejected"),
        ({}, {"user_speed": 39}, "rejected"),
        ({"ttft_ns": 900 * MS}, {"ttft_ns": 500 * MS}, "kept"),
        ({"ttft_ns": 500 * MS}, {"ttft_ns": 900 * MS}, "rejected"),
    ],
)
def test_a_gain_that_breaks_a_target_is_not_kept(control, candidate, result):
    verdict = World(
        odd=lambda s: {"level": control if s.arm == "control" else candidate}, targets=TARGETS
    ).play()
    assert (verdict.outcome, verdict.result) == ("better", result)


def test_a_sweep_compares_each_arms_best_tokens_a_gpu_inside_the_targets():
    def odd(start):
        """Two GPUs serve more at every level, but only one level more inside the targets."""
        rates, inside = ((100, 300, 500), 2) if start.arm == "control" else ((150, 450, 540), 3)
        levels = [
            {"whole_run": rate + (start.pair or 0) / 10, "user_speed": 50 if at < inside else 20}
            for at, rate in enumerate(rates)
        ]
        return {"levels": levels, "gpus": 1 if start.arm == "control" else 2}

    verdict = World(odd=odd, change="-tp 2", targets=TARGETS, workload="concurrency = [4, 16, 64]").play()
    assert (verdict.outcome, round(verdict.ratio, 2)) == ("worse", 0.9)
    assert [(arm.best, round(arm.levels[arm.best].whole_run)) for arm in verdict.arms.values()] == [
        (1, 300),
        (2, 270),
    ]


def test_open_arrivals_that_both_arms_keep_up_with_refute_nothing():
    verdict = World(1, lambda start: {"level": {"concurrency": None, "rate": 2}}, workload="rate = 2").play()
    assert (verdict.outcome, verdict.status) == (
        "equivalent",
        "DRAFT",
    ) and "does not measure their capacity" in verdict.reason


def sweep(control, candidate, **common):
    """Each arm's levels are a rate and a time to first token in milliseconds."""

    def odd(start):
        noise = 1 + (start.pair or 0) % 3 / 1000 * (start.arm == "control")
        levels = control if start.arm == "control" else candidate
        return {
            "levels": [
                common | {"whole_run": rate * noise, "ttft_ns": round(ttft * MS * noise)}
                for rate, ttft in levels
            ]
        }

    return World(odd=odd, targets=TARGETS, workload=f"concurrency = {[4, 16][: len(control)]}").play()


@pytest.mark.parametrize(
    ("control", "candidate", "result", "reason"),
    [
        ([(100, 50), (200, 201)], [(100, 50), (200, 199)], "open", "candidate leads only by a level"),
        ([(100, 50), (200, 199)], [(100, 50), (200, 201)], "open", "control leads only by a level"),
        ([(100, 50), (200, 400)], [(100, 50), (200, 199)], "kept", "It is faster"),
        ([(100, 50), (200, 201)], [(100, 50), (220, 199)], "kept", "It is faster"),
        ([(100, 900)], [(100, 100)], "open", "meets a latency target that the control misses"),
        (
            [(100, 900), (200, 900)],
            [(100, 900), (400, 900)],
            "open",
            "No level of load is inside the targets",
        ),
    ],
)
def test_targets_neither_make_a_gain_nor_hide_one(control, candidate, result, reason):
    verdict = sweep(control, candidate)
    assert (verdict.result, reason in verdict.reason) == (result, True), verdict.reason


def test_a_rate_that_both_arms_serve_refutes_nothing_though_the_next_is_too_much_for_both():
    verdict = sweep([(100, 50), (110, 9000)], [(100, 50), (190, 300)], concurrency=None, rate=8)
    assert (verdict.outcome, verdict.result) == ("equivalent", "open")


def test_the_gate_does_not_vouch_for_other_sampling_defaults():
    verdict = World(change="--generation-config vllm").play()
    assert (verdict.outcome, verdict.result) == (
        "better",
        "open",
    ) and "how tokens are sampled" in verdict.reason


def test_void_pairs_late_in_an_experiment_do_not_end_it():
    verdict = World(
        odd=lambda s: {"level": {"failed": 1}} if s.arm == "candidate" and s.pair in (2, 3) else {}
    ).play()
    assert (verdict.result, len(verdict.pairs)) == ("kept", 5)


@pytest.mark.parametrize("fault", ["worse", "decode"])
def test_worse_answers_end_it_by_the_second_pair(fault):
    verdict = World(odd=only("candidate", fault=fault)).play()
    assert (verdict.result, verdict.gate.outcome) == ("rejected", "fail") and len(verdict.pairs) <= 2


def test_too_little_evidence_on_the_answers_is_no_pass_and_more_needs_no_new_pairs():
    world = World(quality=TABLES["quality"].replace("prompts = 8", "prompts = 3"))
    verdict = world.play()
    assert (verdict.outcome, verdict.result, verdict.gate.outcome) == ("better", "open", "undecided")
    made, world.bench = len(world.runs), World().bench
    assert world.play().result == "kept"
    assert [run.title for run in world.runs[made:]] == [
        "control, scoring",
        "candidate, scoring",
        "control, scoring",
    ]


def test_a_candidate_that_fails_once_is_not_kept():
    verdict = World(odd=only("candidate", 2, failure="The server exited.")).play()
    assert (verdict.result, verdict.reason, verdict.awaits) == ("failed", "The server exited.", None)
