import re
import sys
from functools import partialmethod
from pathlib import Path

import psutil
import pytest

from horus_rules import experiments
from horus_rules.experiments import NOTEBOOK_NAME, Live, Notebook
from horus_rules.lab.verify.verdict import PairResult, Verdict
from horus_rules.lab.verify.workspace import Workspace
from horus_rules.settings import find_settings
from horus_rules.tui.app import Explorer
from horus_rules.tui.experiments.follower import follow
from horus_rules.tui.experiments.pilots import find_pilot
from horus_rules.tui.experiments.plot import Plot
from horus_rules.tui.session import Session
from tests.conftest import ROOT
from tests.tui.driving import LARGE, User, exploring, in_a_loop
from tests.tui.notebooks import PILOT, Played, write_inputs
from tests.verify.pilots import left_running, starts, wait_for, write_pilot
from tests.verify.world import only


@pytest.fixture
def session(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pynvml", None)
    for name, value in {"HORUS_LOCKS": tmp_path, "PYTHONPATH": ROOT, "CUDA_VISIBLE_DEVICES": ""}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    write_inputs()
    opened = Session([Path("server.log")], {"settings": find_settings(tmp_path)})
    opened.load()
    yield opened
    opened.close()


@pytest.fixture
def workers(monkeypatch):
    """Those that would have been started."""
    started = []
    monkeypatch.setattr(experiments, "_start_a_worker", lambda notebook, *_: started.append(notebook))
    return started


async def look(user):
    await follow(user.app).look()
    await user.settle()


async def undated(user):
    return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "YYYY-MM-DD hh:mm", await user.at_both_sizes())


def publish(experiment, run):
    """As if this process were running it."""
    workspace = Workspace(Path(NOTEBOOK_NAME))
    workspace.worker_log.touch()  # which makes its folder
    progress = {"stage": "control, pair 3: measuring", "stage_done": 0.4, "runs_made": run, "runs_left": 7}
    workspace.publish(Live(experiment=experiment, name="it", run=run, seconds_left=900, **progress))


@in_a_loop
async def test_from_a_finding_to_a_plan_and_only_y_queues(session, workers, snapshot):
    async with exploring(session) as user:
        await user.press("2", "x", "enter")
        assert await user.at_both_sizes() == snapshot
        await user.press("e", "backspace", "apostrophe", "enter")
        assert "Set: No closing quotation." in user.screen
        await user.press("backspace", "8", "enter")
        assert "Run low_limit: --max-num-seqs 8?" in user.screen

        Path("pilot.toml").write_text(PILOT.replace("requests = 8", "requests = 16"))
        await user.press("y")
        assert "requests 16" in user.screen and not workers and not Path(NOTEBOOK_NAME).exists()
        await user.press("y")
        assert "Queued: waiting for a process" in user.screen and len(workers) == 1
        assert workers[0].entry(1).request == {"finding": "low_limit", "change": ["--max-num-seqs", "8"]}


@in_a_loop
async def test_runs_arrive_and_the_verdict_lands_while_the_user_is_elsewhere(session, snapshot):
    played = Played(odd=only("candidate", pair=1, level={"failed": 2}))
    publish(played.record("started", runs=7), run=7)
    async with exploring(session) as user:
        await user.press("6")
        assert await undated(user) == snapshot
        await user.press("enter", "k")
        assert r"run 6 is up [bold red]x[/] \x1b[2J" in user.screen
        await user.press("2")
        assert "VERDICT" not in user.screen

        told = []
        user.app.notify = lambda message, title, **_: told.append(title)  # a real one expires
        played.record(number=1)
        await look(user)
        assert " VERDICT     50%  low_limit" in user.screen
        assert told == ["Experiment 1: VERDICT better, kept"]
        await user.press("6", "escape")
        assert await undated(user) == snapshot


@in_a_loop
async def test_a_failure_a_patch_and_resuming(session, workers, snapshot):
    Played(odd=only("candidate", failure="It ended.\nOutOfMemoryError: [/]"), change="--room 9").record()
    Played().record("cancelled", runs=4)
    async with exploring(session, LARGE) as user:
        await user.press("6", "r")
        assert "experiment 2, with 4 runs made" in user.screen
        await user.press("escape")
        assert not workers
        await user.press("r", "y", "j")
        assert [entry.state for entry in workers[0].entries()] == ["finished", "queued"]
        assert await undated(user) == snapshot

        await user.press("j", "j", "enter")
        assert "+for x in fast(xs):" in user.screen and "Log line" in user.screen
        await user.paste("PYTHONPATH=patched")
        await user.press("enter")
        assert "+ PYTHONPATH=patched" in user.screen and "by `slow_loop`" in user.screen


@in_a_loop
async def test_the_pilot_of_another_run_is_passed_over_and_one_is_written_and_edited(session, workers):
    Path("pilot.toml").write_text(PILOT.replace("server.log", "other.log"))
    async with exploring(session) as user:
        await user.press("6", "p")
        assert "(pilot.toml)" in user.screen and "pilot-2.toml" in user.screen
        await user.press("enter")
        await user.paste("./vllm serve model")
        await user.press("enter")
        written = Path("pilot-2.toml").read_text()
        assert 'command = "./vllm serve model"' in written and 'command = "./vllm' in user.screen

        await user.paste("colour = 1\n")
        await user.press("ctrl+s")
        assert "Not saved: line 1: `colour` is not a setting" in user.screen
        await user.press("ctrl+z")
        await user.paste('notebook = "mine.sqlite"\n')
        assert Path("pilot-2.toml").read_text() == written
        await user.press("ctrl+s")
        assert "pilot-2.toml · mine.sqlite" in user.screen

        follow(user.app).pilot = Path("pilot.toml")  # as --pilot does
        await user.press("enter", "y")
        assert "`evidence` of pilot.toml is not what is open" in user.screen and not workers


def test_a_pilot_on_the_command_line_opens_its_evidence_and_is_the_one_used(session, cli, monkeypatch):
    Path("pilot.toml").rename("big.toml")  # which would not be found by its name
    seen = []

    async def look_and_quit(pilot):
        try:
            user = User(pilot)
            await user.settle()
            await user.press("6")
            seen.extend([pilot.app.session.inputs, user.screen])
        finally:
            pilot.app.exit()

    monkeypatch.setattr("horus_rules.cli.explore._has_terminal", lambda: True)
    monkeypatch.setattr("horus_rules.tui.pace.PacedSession", Session)  # it tunes the whole process
    monkeypatch.setattr(Explorer, "run", partialmethod(Explorer.run, headless=True, auto_pilot=look_and_quit))
    assert cli("explore", "--pilot", "big.toml").exit_code == 0
    inputs, screen = seen
    assert [path.resolve() for path in inputs] == [Path("server.log").resolve()]
    assert "big.toml · " in screen


def test_a_pilot_with_a_mistake_is_taken_up_only_if_it_may_be_of_this_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text, is_taken in {'evidence = "a.log"': True, 'evidence = ["b.log"]': False, "evid": True}.items():
        Path("pilot.toml").write_text(text)
        found, passed_over = find_pilot(None, [Path("a.log")])
        assert (bool(found and found.mistake), bool(passed_over)) == (is_taken, not is_taken)


@pytest.mark.parametrize("ratio", [0.001, 0.5, 0.99, 1, 1.03, 3, 500])
def test_the_plot_fits_and_has_the_interval_on_its_side_of_one(ratio):
    interval = ratio / 1.001, ratio * 1.001
    verdict = Verdict(
        result="open", status="DRAFT", reason="", metric="steady", ratio=ratio, interval=interval
    )
    pair = PairResult(number=1, control=100, candidate=100 * ratio, void=None)
    for width in (74, 150):
        lines = [line.plain for line in Plot([pair], verdict, 0.02, 4)(width)]
        point, one = lines[2].index("◆"), lines[3].index("┼")
        assert max(map(len, lines)) <= width
        assert (point > one, point < one) == (ratio > 1, ratio < 1)
        assert lines[1][point] in "●◉"


@in_a_loop
async def test_a_run_outlives_the_app_which_finds_it_again_and_cancels_it(session):
    write_pilot("--max-num-seqs 1 --num-gpu-blocks-override 100", top='evidence = "server.log"')
    Path("hold").write_text("1")
    try:
        async with exploring(session) as user:
            await user.press("6", "n")
            await user.paste("--max-num-seqs 4")
            await user.press("enter", "y")
        notebook = Notebook(Path(NOTEBOOK_NAME))
        wait_for(lambda: Path("held").exists() and experiments.live(notebook))
        async with exploring(session, LARGE) as user:
            await user.press("6")
            assert "Running: " in user.screen and "started with [" in user.screen
            await user.press("c", "enter")
            assert "Cancelled: " in user.screen
    finally:
        if Path(NOTEBOOK_NAME).exists():
            experiments.cancel(Notebook(Path(NOTEBOOK_NAME)), 1)
        wait_for(lambda: not any(map(_is_a_worker, psutil.Process().children())))
    assert [run.status for run in notebook.runs(1)] == ["interrupted"]
    assert len(starts()) == 1 and not left_running()


def _is_a_worker(process):
    try:
        return str(Path(NOTEBOOK_NAME).absolute()) in process.cmdline()
    except psutil.Error:
        return False
