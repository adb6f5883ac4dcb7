import asyncio

from horus_rules.tui.chooser import DEMO
from horus_rules.tui.query.results import EXAMPLES
from horus_rules.units import SECOND
from tests.tui.conftest import loaded
from tests.tui.driving import LARGE, exploring, in_a_loop


def test_the_examples_are_sound(demo):
    for _, text in (each for own in EXAMPLES.values() for each in own):
        assert demo.run.analysis.program.check_query(text)


@in_a_loop
async def test_a_query_is_completed_corrected_run_and_walked(demo, snapshot):
    async with exploring(demo) as user:
        await user.press("5", "i")
        await user.paste("[s for s in steps if s.")
        await user.type("to")
        assert "Tokens in the batch" in user.screen
        await user.press("tab")
        await user.paste(" > 1ms]")
        assert "✗ 1:" in user.screen
        await user.press("left", "backspace", "backspace", "end")
        assert "✗" not in user.screen
        await user.press("enter")
        assert await user.at_both_sizes() == snapshot
        await user.press("ctrl+u")
        await user.paste("[(n: 1, at: g.step) for g in gaps")
        await user.press("enter", "right_square_bracket", "enter", "escape", "enter")
        assert user.app.current_mode == "walk" and "─ Step ─" in user.screen
        await user.press("escape", "i", "up", "up")
        assert "s.tokens > 1]" in user.screen


@in_a_loop
async def test_a_query_that_is_stopped_lets_the_next_run(demo):
    endless = "count(a for a in range(0, 900000) for b in range(0, 900000) if pow(a, b) < -a - b)"
    async with exploring(demo, LARGE) as user:
        await user.press("5", "i")
        await user.paste(endless)
        await user.pilot.press("enter")
        await user.pilot.pause(0.2)
        assert "Running…" in user.screen and "Stop" in user.screen
        await user.press("ctrl+c")
        assert "Stopped." in user.screen
        async with asyncio.timeout(demo.run.analysis.settings.time_limit / SECOND / 2):
            await user.press("ctrl+u")
            await user.paste("4000 + 321")
            await user.press("enter")
        assert "4,321" in user.screen


@in_a_loop
async def test_a_saved_rule_runs_overwrites_nothing_and_reloads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (taken := tmp_path / "my_rule.horus").write_text("mine")
    (rules := tmp_path / "rules").mkdir()
    (rules / "first.horus").write_text('rule waiting { area host title "A second rule" needs recorder }')
    session = loaded(DEMO, select=("wait*",), rules=[rules])
    async with exploring(session) as user:
        await user.press("5", "i")
        await user.paste("[g for g in gaps if g.duration > 1ms]")
        await user.press("ctrl+s")
        await user.paste("my_rule")
        await user.press("enter")
        assert "already exists" in user.screen and taken.read_text() == "mine"
        await user.press("ctrl+u")
        await user.paste("rules/waits")
        await user.press("enter", "f2")
        assert "DRAFT" in user.screen and "events cover" in user.screen

        saved = (file := rules / "waits.horus").read_text()
        await user.edit(file, saved.replace("g.duration", "g.length"))
        assert "waits.horus:" in user.messages[-1] and "events cover" in user.screen
        assert "stale" in user.screen
        await user.edit(file, saved.replace("0%", "90%"))
        assert "They cover" in user.screen and "stale" not in user.screen


@in_a_loop
async def test_keys_that_arrive_together_keep_their_order(demo):
    async with exploring(demo) as user:
        await user.press("5", "i")
        await user.burst(*"steps", "enter")
        assert "─ 36 steps ─" in user.screen
        await user.press("escape")
        await user.burst("j", "j", "enter")
        assert "step 2 (decode)" in user.screen.splitlines()[1]
