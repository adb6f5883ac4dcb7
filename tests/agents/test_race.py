"""Campaigns on several made-up nodes, against the same ones on a single machine."""

import signal
import threading
import time
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pytest

from horus_rules import experiments
from horus_rules.agents.campaign import read_campaign
from horus_rules.cluster import Node, NodeLostError
from horus_rules.errors import HorusError
from horus_rules.lab.nodes import choosing
from horus_rules.lab.verify.crew import Crew
from horus_rules.lab.verify.records import Run
from horus_rules.lab.verify.site import ThisMachine, hardware_for
from horus_rules.lab.verify.workspace import Workspace
from tests.agents.test_loop import each_until_set, outcomes
from tests.agents.world import Deployment, finding, remedy
from tests.verify.pilots import wait_for, write_pilot


def deployment(monkeypatch, speed, names, at_once=0, after=1, **pilot):
    """Once `after` starts are made, no other is until `at_once` candidates each hold a node.

    A start takes no time here, so a candidate could be done before the next one's thread first runs.
    """
    found = each_until_set(*(finding(n, 0.9 - at / 10, remedy(**{n: 1})) for at, n in enumerate(names)))
    world = Deployment(monkeypatch, speed, found, **pilot)

    @contextmanager
    def three_nodes(nodes, bench, earlier, crew, say):
        def may_start():
            return len(world.started) != after or not 0 < sum(bool(p.held) for p in crew.at_work) < at_once

        def give_way():
            with crew.waiting():
                time.sleep(0.001)
                wait_for(may_start)

        world.before_a_start = give_way
        yield [ThisMachine(hardware_for(bench, name)) for name in "xyz"]
        world.before_a_start = lambda: None

    monkeypatch.setattr(choosing, "node_sites", three_nodes)
    return world


def decisions(campaign):
    counted = (each for each in campaign.attempts if each.experiment and each.outcome != "overtaken")
    return [(each.round, each.proposal.summary, each.outcome) for each in counted]


@pytest.mark.parametrize(
    ("speed", "kept"),
    [
        (lambda flags: 100 + 50 * bool({"a", "b", "c"} & {*flags}), ["a"]),  # each gains the same thing
        (lambda flags: 100 + 50 * (("a" in flags) != ("b" in flags)), ["a"]),  # together they lose it
        (lambda flags: 100 + 50 * ("b" in flags) * (1 + ("c" in flags)), ["b", "c"]),  # one uncovers another
    ],
)
def test_only_the_first_winner_is_kept_and_the_decisions_are_a_single_machines(monkeypatch, speed, kept):
    world = deployment(monkeypatch, speed, "abc", at_once=3, budget="pairs = 3")
    spread = world.optimize(ray="made up")
    write_pilot(top='notebook = "alone.sqlite"', optimize='folder = "alone"', budget="pairs = 3")
    alone = world.optimize()
    assert decisions(spread) == decisions(alone) and spread.command == alone.command
    assert [spread.attempt(number).proposal.rule for number in spread.kept] == kept
    assert ("--c 1", "overtaken") in outcomes(spread) and spread.candidates == alone.candidates

    entries = {entry.id: entry for entry in world.notebook.entries()}
    nodes = [{run.machine.node for run in world.notebook.runs(number)} for number in entries]
    assert nodes[:3] == [{"x"}, {"y"}, {"z"}] and all(len(each) == 1 for each in nodes)
    assert all(entry.state == "finished" for entry in entries.values())
    for first, second in pairwise(entries[spread.attempt(number).experiment] for number in spread.kept):
        assert second.design.commands["control"] == first.design.commands["candidate"]


def test_a_later_winner_is_not_kept_by_an_interruption(monkeypatch):
    def speed(flags):
        if "a" in flags and not interrupted:
            while not any(entry.verdict.result == "kept" for entry in world.notebook.entries()):
                world.before_a_start()
            interrupted.append(True)
            raise KeyboardInterrupt
        return 100 + 50 * bool({"a", "b"} & {*flags})

    world, interrupted = deployment(monkeypatch, speed, "ab", budget="pairs = 3"), []
    with pytest.raises(KeyboardInterrupt):
        world.optimize(ray="made up")
    assert read_campaign(Path("horus-optimize")).confirmed == []
    assert outcomes(world.optimize(ray="made up")) == [
        ("--a 1", "kept"),
        ("--b 1", "overtaken"),
        ("--b 1", "screened out"),
    ]


@pytest.mark.parametrize("budget", ["runs = 12", "candidates = 1"])
def test_nodes_do_not_spread_a_budget_that_only_one_candidate_fits(monkeypatch, budget):
    world = deployment(monkeypatch, lambda flags: 50 * len(flags), "abc", budget=f"pairs = 3\n{budget}")
    assert outcomes(world.optimize(ray="made up")) == [("--a 1", "kept")] and len(world.started) <= 12


def test_verify_spends_a_short_budget_on_the_first_candidate(monkeypatch):
    world = deployment(monkeypatch, lambda flags: 50 * len(flags), "", budget="runs = 10\npairs = 3")
    candidates = [experiments.Candidate(change=f"--{name} 1") for name in "ab"]
    entries = experiments.verify(world.pilot, *candidates, ray="made up")
    assert ([entry.verdict.result for entry in entries], len(world.started)) == (["kept", "open"], 10)


def test_a_screen_is_never_compared_with_a_control_on_another_node(monkeypatch):
    def speed(flags):
        if len(world.started) == 3:
            raise NodeLostError(Node("", "x", 1, 0))
        return 200 if len(world.started) < 3 else 100  # the lost node was the faster

    world = deployment(monkeypatch, speed, "a")
    assert outcomes(world.optimize(ray="made up")) == [("--a 1", "screened out")]
    assert [run.title_and_node for run in world.notebook.runs(1)] == [
        *("control, screen, on x", "control, screen, on y", "candidate, screen, on y")
    ]


def with_an_odd_node(monkeypatch, world, name, **odd):
    start = world._start

    def on(runner, site, planned):
        world.before_a_start()
        with monkeypatch.context() as patch:
            patch.setattr(world, "before_a_start", lambda: None)
            patch.setattr(world, "odd", lambda flags: odd if site.hardware.machine.node == name else {})
            start(runner, site, planned)

    monkeypatch.setattr(world, "_start", on)


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ({"failure": "No such model."}, "The control could not be run on y. No such model."),
        ({"version": "0.9"}, "The engine on y is at 0.9, and the first capture was of 1.0. Name the nodes"),
    ],
)
def test_what_is_wrong_with_a_node_is_not_held_against_a_candidate(monkeypatch, odd, cause):
    world = deployment(monkeypatch, lambda f: 100 + 50 * ("b" in f), "ab", at_once=2, budget="pairs = 3")
    with_an_odd_node(monkeypatch, world, "y", **odd)
    with pytest.raises(HorusError, match=cause):
        world.optimize(ray="made up")
    assert outcomes(world.optimize()) == [
        ("--a 1", "screened out"),
        ("--b 1", "kept"),
        ("--a 1", "screened out"),
    ]


@pytest.mark.parametrize(("hours", "second", "nodes"), [(10, "open", "xx"), (99, "kept", "xy")])
def test_candidates_share_gpu_hours_once_there_is_an_estimate(monkeypatch, hours, second, nodes):
    monkeypatch.setattr(Run, "seconds", 3600)
    budget = f"pairs = 3\ngpu-hours = {hours}"
    # The estimate needs a timed start, which is the third.
    world = deployment(monkeypatch, lambda f: 50 * len(f), "", len({*nodes}), after=3, budget=budget)
    monkeypatch.setattr("horus_rules.lab.verify.crew._LOOK_EVERY_S", 0.001)
    candidates = [experiments.Candidate(change=f"--{name} 1") for name in "ab"]
    entries = experiments.verify(world.pilot, *candidates, ray="made up")
    assert [entry.verdict.result for entry in entries] == ["kept", second]
    assert [world.notebook.runs(entry.id)[0].machine.node for entry in entries] == [*nodes]


def test_ctrl_c_while_a_thread_begins_waits_for_the_turn(tmp_path):
    def work(post):
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.05)

    crew = Crew(Workspace(tmp_path / "notebook"), print)
    with pytest.raises(KeyboardInterrupt):
        crew.begin(work)
    assert [post.is_over for post in crew.at_work] == [True]
