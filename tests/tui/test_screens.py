"""Overview, Findings and Walk, by the keys."""

from copy import copy

from horus_rules.diagnose.report import Failure
from horus_rules.tui.overview.tables import areas
from tests.traces import Trace
from tests.tui.conftest import loaded
from tests.tui.driving import LARGE, exploring, in_a_loop


@in_a_loop
async def test_overview_defines_a_metric_and_opens_an_area(demo, snapshot):
    async with exploring(demo) as user:
        assert await user.at_both_sizes() == snapshot
        await user.press("d", "G")
        assert list(demo.report.metrics.values())[-1].definition[:40] in user.screen
        await user.press("escape", "g", "enter")
        assert "0 findings among 2 rules in kernels" in user.screen and "scheduler_gaps" not in user.screen
        await user.press("escape")
        assert "scheduler_gaps" in user.screen


def test_an_area_whose_rule_failed_is_not_called_clear(demo):
    failure = Failure.model_construct(rule="slow_gemm", area="kernels", cause="it ran out of time")
    sheet = areas(demo.report.model_copy(update={"failed": [failure]}))
    gists = {row[0].plain: row[-1].plain for row in sheet.fetch(0, sheet.count)}
    assert gists["kernels"] == "failed: slow_gemm"


@in_a_loop
async def test_findings_show_the_rule_with_its_values_and_can_be_narrowed(demo, snapshot):
    async with exploring(demo) as user:
        await user.press("2")
        assert await user.at_both_sizes() == snapshot
        await user.press("r")
        lines = user.screen.splitlines()
        above = next(number for number, line in enumerate(lines) if "let waits" in line)
        assert "35 gaps, covering 57.8 ms" in lines[above + 1]
        await user.press("escape", "slash")
        await user.type("needs")
        assert "throttled_clocks" in user.screen and "scheduler_gaps" not in user.screen
        await user.type("z")
        assert "No rule matches" in user.screen
        await user.press("enter", "enter", "t", "x", "r", "escape", "escape", "t")
        assert user.app.current_mode == "timeline" and "scheduler_gaps" in user.screen


@in_a_loop
async def test_from_a_finding_to_a_step_its_flag_and_the_source_line(demo, snapshot):
    async with exploring(demo) as user:
        await user.press("2", "enter", "j", "j", "j", "enter", "j", "enter")
        assert await user.at_both_sizes() == snapshot(name="step")
        await user.walk("flags")
        await user.press("slash")
        await user.type("async-")
        await user.press("enter", "enter")
        assert await user.at_both_sizes() == snapshot(name="flag")
        await user.walk("reads")
        assert "▸ 7          if self.async_scheduling:" in user.screen and "[red]overlapped[/]" in user.screen
        await user.press("escape", "escape")
        assert "1 of " in user.screen
        await user.press("right_square_bracket")
        assert "--async-scheduling" in user.screen
        await user.press(*["escape"] * 4)
        assert user.app.current_mode == "findings"


@in_a_loop
async def test_a_collection_sorts_and_the_mouse_walks(demo):
    async with exploring(demo, LARGE) as user:
        await user.click_on("Walk")
        await user.click_on("kernels", times=2)
        await user.click_on("duration", line=3)
        longest = demo.run.query("max(k for k in kernels by k.duration)").answer().value
        assert f"▸ {longest['name'][:30]}" in user.screen and "by duration ↓" in user.screen
        await user.press("s", "enter")
        assert "by duration ↑" in user.screen
        await user.press("G", "enter", "d")
        assert "Its demangled name." in user.screen
        await user.press("escape")
        await user.walk("launch")
        assert "─ Call ─" in user.screen
        await user.click_on("run ", line=1)
        assert "─ Collections ─" in user.screen


@in_a_loop
async def test_a_real_capture_walks_from_a_step_to_its_requests_and_their_cache(vllm):
    async with exploring(vllm) as user:
        await user.press("3")
        await user.walk("steps")
        await user.press("j", "enter")
        await user.walk("requests")
        await user.press("enter")
        await user.walk("kv_allocations")
        assert "allocate" in user.screen


@in_a_loop
async def test_a_verdict_shows_on_the_finding_after_a_new_check(demo):
    async with exploring(session := copy(demo)) as user:
        assert " DRAFT " in user.screen
        refuted = [each.model_copy(update={"status": "REFUTED"}) for each in demo.report.findings]
        session.report, session.loads = demo.report.model_copy(update={"findings": refuted}), demo.loads + 1
        for key in "21":
            await user.press(key)
            assert " REFUTED " in user.screen and "DRAFT" not in user.screen


@in_a_loop
async def test_brackets_and_escape_codes_in_names_stay_text(tmp_path):
    name, spelt = "[/b][@click=app.quit]\x1b[31m$x", r"[/b][@click=app.quit]\x1b[31m$x"
    trace = Trace()
    trace.kernel(name, 10, 5)
    session = loaded(trace.write(tmp_path / "[b]\x1b.json"), select=("launch_bound",))
    async with exploring(session, LARGE) as user:
        assert spelt in user.screen and r"[b]\x1b.json" in user.screen
        await user.press("3")
        await user.walk("kernels")
        assert spelt in user.screen.splitlines()[1]
        await user.press("5", "i")
        await user.type("kernels")
        await user.press("enter")
        assert spelt in user.screen and "\x1b" not in user.screen


@in_a_loop
async def test_every_screen_bears_an_empty_capture(tmp_path):
    async with exploring(loaded(Trace().write(tmp_path / "empty.json"), select=("launch_bound",))) as user:
        assert "nothing here that a rule could judge" in user.screen
        await user.press("d", "enter", "escape", "enter", "enter", "r", "escape", "escape")
        assert "needs" in user.screen
        await user.press("3", "enter", "t", "s", "escape")
        assert "nothing to walk to" in user.screen
        await user.press("5", "enter", "enter")
        await user.resize((20, 6))
        await user.press("1", "2", "3")
