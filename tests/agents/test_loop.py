"""The loop's decisions, on made-up deployments."""

from collections import Counter
from pathlib import Path

import pytest

from horus_rules import experiments
from horus_rules.agents.campaign import read_campaign
from horus_rules.errors import HorusError
from horus_rules.render.campaign import campaign_blocks
from horus_rules.render.layout import print_blocks
from horus_rules.render.terminal import console
from horus_rules.units import MS
from tests.agents.world import Deployment, finding, remedy
from tests.verify.pilots import write_pilot

LIMIT = finding("limit", 0.8, remedy(max_num_seqs=32))
CACHE = finding("cache", 0.7, remedy(small_cache=None), area="kv")
HIDING = "--max-num-seqs 1 --small-cache"


def hiding_speed(flags):
    return 100 * min(int(flags["max_num_seqs"]), 4 if "small_cache" in flags else 32) ** 0.5


def hiding_findings(flags):
    return [LIMIT] if flags["max_num_seqs"] == "1" else [CACHE] if "small_cache" in flags else []


def outcomes(campaign):
    return [(attempt.proposal.summary, attempt.outcome) for attempt in campaign.attempts]


def each_until_set(*findings):
    return lambda flags: [each for each in findings if each.remedies[0].changes[0].flag not in flags]


def test_it_mends_one_fault_and_then_the_one_that_was_hidden(monkeypatch, capsys):
    world = Deployment(monkeypatch, hiding_speed, hiding_findings, flags=HIDING)
    campaign = world.optimize()
    assert outcomes(campaign) == [("--max-num-seqs 32", "kept"), ("without small_cache", "kept")]
    assert (campaign.kept, campaign.command.words[-3:]) == ([1, 2], ("model", "--max-num-seqs", "32"))
    assert campaign.stopped == "No finding's bound allows a gain above 2.0% (the margin)."

    first, second, recheck, final = world.notebook.entries()
    assert second.design.commands["control"] == first.design.commands["candidate"]
    assert [(each.attempt, each.dropped) for each in campaign.rechecks] == [(1, False)]
    assert (final.id, final.design.commands["control"]) == (campaign.final, campaign.baseline)
    assert (final.verdict.result, final.verdict.ratio) == ("kept", pytest.approx(32**0.5, rel=0.01))
    assert final.design.workloads != first.design.workloads and not recheck.verdict.pairs
    # An experiment's profiled run is the next round's capture, and the final experiment borrows its screens.
    assert Counter(kind for kind, _ in world.started) == {
        "capture": 1,
        "screen": 6,
        "timed": 18,
        "profiled": 2,
    }
    assert campaign.starts == len(world.started)

    entries = {entry.id: entry for entry in world.notebook.entries()}
    print_blocks(campaign_blocks(campaign, entries), console())
    text = " ".join(capsys.readouterr().out.split())
    assert "Kept --max-num-seqs 32; without small_cache Measured x5.6" in text
    assert "2 candidates, 27 starts" in text

    assert world.optimize() == campaign and len(world.started) == 27


def test_it_resumes_after_an_interruption_before_any_start(monkeypatch):
    world, interrupted_at = Deployment(monkeypatch, hiding_speed, hiding_findings, flags=HIDING), set()

    def interrupt():
        if len(world.started) not in interrupted_at and len(world.started) in (0, 1, 2, 5, 9, 10, 19, 22):
            interrupted_at.add(len(world.started))
            raise KeyboardInterrupt

    world.before_a_start = interrupt
    for _ in range(8):
        with pytest.raises(KeyboardInterrupt):
            world.optimize()
        assert read_campaign(Path("horus-optimize")).stopped is None
    campaign = world.optimize()
    assert (campaign.kept, len(campaign.attempts), len(world.started)) == ([1, 2], 2, 27)


def test_the_best_gain_for_its_cost_goes_first_and_nothing_below_the_margin_is_tried(monkeypatch):
    found = [
        finding("costly", 0.30, remedy(cost="high", a=1)),
        finding("cheap", 0.25, remedy(b=1), area="host"),
        finding("small", 0.015, remedy(c=1)),
        finding("latency", None, remedy(d=1)),
        finding("elsewhere", 0.9, remedy(e=1), area="graphs"),
    ]
    world = Deployment(monkeypatch, lambda _: 100, lambda _: found, optimize='areas = ["scheduling", "host"]')
    campaign = world.optimize()
    assert outcomes(campaign) == [("--b 1", "screened out"), ("--a 1", "screened out")]
    assert (campaign.kept, campaign.final, campaign.command) == ([], None, campaign.baseline)
    assert [kind for kind, _ in world.started] == ["capture", "screen", "screen", "screen"]
    assert campaign.stopped.endswith("could still gain over 2.0% (the margin): costly, cheap.")


def test_a_candidate_that_fails_harms_or_was_lucky_costs_only_itself_and_is_not_tried_again(monkeypatch):
    def speed(flags):
        is_lucky = "lucky" in flags and world.started[-1][0] == "screen"
        return 100 * (1.5 if "good" in flags else 1) * (2 if is_lucky or {"wrong", "late"} & {*flags} else 1)

    def odd(flags):
        kinds = {
            "crash": {"failure": "No."},
            "wrong": {"fault": "decode"},
            "late": {"level": {"ttft_ns": 900 * MS}},
        }
        return next((kinds[name] for name in kinds if name in flags), {})

    names = ("crash", "wrong", "late", "lucky", "dtype_of_cache", "good")
    found = each_until_set(
        *(finding(name, 0.9 - at / 10, remedy(**{name: 1})) for at, name in enumerate(names))
    )
    world = Deployment(
        monkeypatch, speed, found, odd, targets='ttft = "500ms"', optimize='frozen = "--dtype-*"'
    )
    campaign = world.optimize()
    assert [outcome for _, outcome in outcomes(campaign)] == [
        *("failed", "rejected", "screened out", "refuted", "not allowed", "kept"),
        "screened out",  # the only one that is given another screen, on the new command
    ]
    # It won among others that had their pairs, so it is measured once more.
    assert campaign.kept == [6] and campaign.final > campaign.attempt(7).experiment


def test_a_change_that_was_hidden_in_its_screen_gets_another(monkeypatch):
    found = each_until_set(finding("hidden", 0.9, remedy(a=1)), finding("hiding", 0.5, remedy(b=1)))
    world = Deployment(monkeypatch, lambda flags: 100 + ("b" in flags) * (50 + 50 * ("a" in flags)), found)
    assert outcomes(world.optimize()) == [("--a 1", "screened out"), ("--b 1", "kept"), ("--a 1", "kept")]


def test_a_change_that_no_longer_pays_is_dropped(monkeypatch):
    found = each_until_set(finding("first", 0.9, remedy(a=1)), finding("second", 0.5, remedy(b=1)))
    world = Deployment(
        monkeypatch, lambda flags: 300 if "b" in flags else 150 if "a" in flags else 100, found
    )
    campaign = world.optimize()
    assert (campaign.confirmed, campaign.kept, campaign.command.words[-4:-2]) == (
        [1, 2],
        [2],
        ("--max-num-seqs", "1"),
    )
    assert world.notebook.entry(campaign.final).verdict.ratio == pytest.approx(3, rel=0.01)


def test_a_change_that_a_later_one_needs_stays(monkeypatch):
    found = each_until_set(finding("first", 0.9, remedy(a=1)), finding("second", 0.5, remedy(b=1)))
    world = Deployment(
        monkeypatch,
        lambda flags: 50 * len(flags),
        found,
        lambda flags: {"failure": "b needs a."} if "b" in flags and "a" not in flags else {},
    )
    campaign = world.optimize()
    assert (campaign.kept, campaign.rechecks[0].reason) == (
        [1, 2],
        "Without it the server does not run. b needs a.",
    )


def test_the_last_change_goes_if_the_whole_breaks_a_target_by_small_steps(monkeypatch):
    found = each_until_set(finding("first", 0.9, remedy(a=1)), finding("second", 0.5, remedy(b=1)))
    world = Deployment(
        monkeypatch,
        lambda flags: 50 * len(flags),
        found,
        lambda flags: {"level": {"ttft_ns": round(100 * MS * 1.04 ** len(flags))}},
        targets='ttft = "50ms"',
    )
    campaign = world.optimize()
    assert (campaign.confirmed, campaign.kept, campaign.final) == ([1, 2], [1], 1)
    assert "the result: rejected" in campaign.rechecks[-1].reason


def test_what_verify_refuted_is_not_retried_even_on_another_command(monkeypatch):
    found = each_until_set(finding("good", 0.9, remedy(a=1)), finding("idle", 0.5, remedy(b=1)))
    world = Deployment(monkeypatch, lambda flags: 100 + 50 * ("a" in flags), found)
    (entry,) = experiments.verify(world.pilot, experiments.Candidate(change="--b 1"))
    world.started.clear()
    assert entry.verdict.result == "refuted"
    assert outcomes(world.optimize()) == [("--a 1", "kept"), ("--b 1", "known")]
    assert not any("b" in flags for _, flags in world.started)


def test_a_search_screens_several_values_and_confirms_the_best(monkeypatch):
    search = {"low": 512, "high": 16384}
    found = each_until_set(finding("budget", 0.9, remedy(search=search, tokens=1024)))
    world = Deployment(monkeypatch, lambda flags: int(flags.get("tokens", 256)) ** 0.5, found)
    campaign = world.optimize()
    values = [attempt.proposal.values["tokens"] for attempt in campaign.attempts]
    assert (
        values[0] == 1024 and len({*values}) == 4 and all(512 <= v <= 16384 and not v % 256 for v in values)
    )
    assert campaign.command.words[-2:] == ("--tokens", str(max(values)))
    assert (campaign.candidates, Counter(o for _, o in outcomes(campaign))) == (1, {"outdone": 3, "kept": 1})


@pytest.mark.parametrize("runs", [5, 12, 25])
def test_it_keeps_to_the_budget_and_goes_on_when_that_is_raised(monkeypatch, runs):
    world = Deployment(
        monkeypatch, hiding_speed, hiding_findings, flags=HIDING, budget=f"runs = {runs}\npairs = 3"
    )
    campaign = world.optimize()
    assert len(world.started) <= runs and campaign.stopped.startswith("The budget is spent")
    assert not campaign.kept or world.notebook.entry(campaign.final).verdict.result == "kept"
    write_pilot(flags=HIDING)
    assert (world.optimize().kept, len(world.started)) == ([1, 2], 27)


def test_a_new_folder_measures_anew_and_a_new_engine_is_refused(monkeypatch):
    found, now = each_until_set(finding("first", 0.9, remedy(a=1))), {"gain": 50, "version": "1.0"}
    world = Deployment(monkeypatch, lambda flags: 100 + now["gain"] * ("a" in flags), found, lambda _: now)
    assert world.optimize().kept == [1]
    now["gain"] = 0
    write_pilot(optimize='folder = "second"')
    assert outcomes(world.optimize()) == [("--a 1", "screened out")]
    now["version"] = "2.0"
    write_pilot(optimize='folder = "third"')
    with pytest.raises(HorusError, match=r"now at 2.0, and the first capture was of 1.0"):
        world.optimize()
    assert [kind for kind, _ in world.started[-2:]] == ["capture", "screen"]


def test_one_mishap_in_the_final_experiment_costs_no_change(monkeypatch):
    mishap = {"failure": "The port is in use."}
    world = Deployment(
        monkeypatch,
        hiding_speed,
        hiding_findings,
        lambda _: mishap if len(world.started) == 23 else {},
        flags=HIDING,
    )
    campaign = world.optimize()
    assert [world.notebook.entry(number).verdict.result for number in campaign.finals] == ["failed", "kept"]
    assert campaign.kept == [1, 2] and world.optimize() == campaign


def test_what_was_frozen_or_cancelled_is_tried_on_the_next_run(monkeypatch):
    found = each_until_set(
        *(finding(name, 0.9 - at / 10, remedy(**{name: 1})) for at, name in enumerate("abc"))
    )
    world = Deployment(
        monkeypatch,
        lambda flags: 100 + 50 * ("b" in flags),
        found,
        optimize='frozen = "a"',
    )
    assert outcomes(world.optimize()) == [
        ("--a 1", "not allowed"),
        ("--b 1", "kept"),
        ("--c 1", "screened out"),
    ]
    campaign = read_campaign(Path("horus-optimize"))
    campaign.attempt(3).outcome = "open"
    campaign.write(Path("horus-optimize"))
    world.notebook.update(campaign.attempt(3).experiment, state="cancelled")
    write_pilot()
    assert outcomes(world.optimize())[2:] == [("--c 1", "screened out"), ("--a 1", "screened out")]


def test_a_patch_that_the_server_never_loads_has_no_effect(monkeypatch):
    Path("vllm").mkdir()
    Path("vllm/model.py").write_text("A = 1")
    patch = {"engine": "vllm", "file": "model.py", "old": "1", "new": "2"}
    found = [finding("slow", 0.5, remedy(patches=[patch]))]
    world = Deployment(
        monkeypatch, lambda flags: 100 * len(flags), lambda _: found, source=Path("vllm").resolve()
    )
    assert outcomes(world.optimize()) == [("a patch to model.py", "no effect")]


def test_another_deployment_or_other_files_in_its_folder_are_refused(monkeypatch):
    world = Deployment(monkeypatch, lambda _: 100, lambda _: [])
    world.optimize()
    write_pilot(flags="--max-num-seqs 2")
    with pytest.raises(
        HorusError, match=r"horus-optimize: this holds a run with another command.*optimize.folder"
    ):
        world.optimize()
    write_pilot(optimize='folder = "."')
    with pytest.raises(HorusError, match="holds other files"):
        world.optimize()
    write_pilot()
    Path("horus-optimize/campaign.json").write_text('{"version": 2}')
    with pytest.raises(HorusError, match=r"version 2 of its format.*Upgrade"):
        world.optimize()
