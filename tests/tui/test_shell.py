import shutil
import subprocess
import sys
from copy import copy
from pathlib import Path

from horus_rules import HorusError, Settings
from horus_rules.experiments import NOTEBOOK_NAME, Notebook
from horus_rules.tui.findings.screen import FindingsScreen
from horus_rules.tui.session import Session
from horus_rules.tui.widgets.prompt import Ask
from tests.conftest import ROOT
from tests.tui.driving import exploring, in_a_loop

ONE_RULE = {"settings": Settings(select=("scheduler_gaps",))}


def test_without_a_terminal_it_says_what_to_do(cli):
    result = cli("explore")
    assert result.exit_code == 2 and "needs a terminal" in result.stderr


def test_nothing_heavy_is_imported_before_the_first_paint():
    heavy = "{'numpy', 'duckdb', 'pyarrow', 'lark', 'scipy'}"
    code = f"import sys, horus_rules.cli.main, horus_rules.tui.app; print(*sys.modules.keys() & {heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == ""


@in_a_loop
async def test_help_the_palette_and_the_theme(demo, snapshot):
    async with exploring(demo) as user:
        before, was_dark = user.screen, user.app.current_theme.dark
        await user.press("question_mark")
        assert "The metrics, each with its definition" in user.screen
        assert await user.at_both_sizes() == snapshot
        await user.press("2", "escape", "ctrl+t")
        assert user.screen == before and user.app.current_theme.dark != was_dark
        await user.press("colon")
        await user.paste("async-sched")
        await user.press("enter")
        assert "─ Flag ─" in user.screen and "async_scheduling" in user.screen


@in_a_loop
async def test_a_bad_input_leads_to_the_chooser_and_that_to_the_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    (cut := tmp_path / "runs/[b]cut.sqlite").write_bytes(b"SQLite format 3\0" + bytes(100))
    async with exploring(Session([cut.relative_to(tmp_path)], ONE_RULE)) as user:
        assert "This cannot be opened" in user.screen and "runs/[b]cut.sqlite: " in user.screen
        await user.press("escape", "2", "j", "enter")
        assert "▸    [b]cut.sqlite  Nsight trace" in user.screen
        await user.press("g", "enter")
        assert "scheduler_gaps" in user.screen and "SYNTHETIC" in user.screen

        await user.press("2", "ctrl+o", "j", "space", "k", "enter")
        assert "This cannot be opened" in user.screen
        await user.press("escape")
        assert "The GPU waits for the scheduler" in user.screen


@in_a_loop
async def test_a_timer_that_fires_as_the_app_closes_does_nothing(demo):
    async with exploring(demo) as user:
        app = user.app
    await app.look_at_rules()
    assert not app.check_action("check_again", ())


def test_another_run_is_opened_without_what_was_said_of_the_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("first", "other"):
        shutil.copytree(ROOT / "fixtures/captures/vllm", Path(name, "run"))
    notebook = Notebook(Path("other", NOTEBOOK_NAME), create=True).path
    session = Session([Path("first/run")], ONE_RULE | {"gpu": "H100", "window": "all"})
    session.load()
    session.load()
    assert (session.options["gpu"], session.options["window"]) == ("H100", "all")
    session.load([Path("other/run")])
    assert [session.options[name] for name in ("gpu", "window", "notebook")] == [None, "auto", notebook]
    session.close()


@in_a_loop
async def test_a_load_has_a_real_stderr(tmp_path, monkeypatch):
    """The processes that read large traces need one, and Textual takes it away."""
    seen = []

    def check(*inputs, **options):
        seen.append(sys.stderr.fileno())
        raise HorusError("Enough.")

    monkeypatch.setattr("horus_rules.api.check", check)
    async with exploring(Session([tmp_path])) as user:
        assert "Enough." in user.screen
    assert seen[0] >= 0


@in_a_loop
async def test_a_bug_in_a_screen_is_a_message(demo, monkeypatch):
    monkeypatch.setattr(FindingsScreen, "action_all", lambda self: {}["[/b]"])
    async with exploring(demo) as user:
        await user.press("2", "a", "1")
        assert user.messages[0].startswith("KeyError: '[/b]'") and "KeyError" in user.app.bugs.pop()
        assert "─ Areas ─" in user.screen


@in_a_loop
async def test_a_bad_path_or_a_removed_working_folder_does_not_end_it(demo, tmp_path, monkeypatch):
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    async with exploring(session := copy(demo)) as user:
        await user.app.push_screen(Ask("A file", "", "~no-such-user/x", lambda line: Path(line).expanduser()))
        await user.press("enter")
        assert "home directory" in user.screen
        session.inputs = [Path("run")]
        gone.rmdir()
        await user.press("escape", "2")
        assert "scheduler_gaps" in user.screen
