import json
from random import Random

import numpy as np
import pytest
from textual import events

from fixtures.synthetic import Fault, Scenario, simulate, write_log, write_nsight
from horus_rules.diagnose.browse.rows import Row
from horus_rules.tui.screens import SCREENS
from horus_rules.tui.timeline.canvas import Canvas
from horus_rules.tui.timeline.cells import BLOCKS, event_cells
from horus_rules.tui.timeline.screen import TimelineScreen
from tests.traces import ATTENTION, GEMM, Trace
from tests.tui.conftest import loaded
from tests.tui.driving import LARGE, exploring, in_a_loop

TIMELINE = str(list(SCREENS).index("timeline") + 1)
ODD_NAME = "[bold red]x[/]\x1b[2J 漢字"


def view_of(user):
    return user.app.screen.query_one(Canvas).view


def line_of(user, label):
    return next(line for line in user.screen.splitlines() if label in line[:16])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("timeline")


@pytest.fixture(scope="module")
def bursts(folder):
    """64 ranks. The first is busy in seeded bursts, whose kernels are far shorter than a column."""
    random, trace, start = Random(3), Trace(), 10
    trace.kernel(ODD_NAME, start, 4000)
    for _ in range(30):
        busy, start = random.choice((0.03, 0.2, 0.5, 0.9)), max(start, 4010)
        for _ in range(40):
            trace.kernel(random.choice((GEMM, ATTENTION)), start, 10 * busy)
            start += 10
    for trace.device in range(1, 64):
        trace.kernel(GEMM, 100 * trace.device, 5000)
    return loaded(trace.write(folder / "bursts.json"), select=("launch_bound",))


@pytest.fixture
def walked(monkeypatch):
    places = []
    monkeypatch.setattr(TimelineScreen, "walk_to", lambda screen, place: places.append(place))
    return places


@in_a_loop
async def test_the_run_its_evidence_and_a_block(synthetic, snapshot):
    async with exploring(synthetic) as user:
        await user.press(TIMELINE)
        assert await user.at_both_sizes() == snapshot(name="run")
        await user.press("f")
        assert await user.at_both_sizes() == snapshot(name="evidence")
        await user.press("v")
        assert await user.at_both_sizes() == snapshot(name="block")


@in_a_loop
async def test_zooming_in_arrives_at_the_event_described_and_enter_walks_to_it(synthetic, walked):
    async with exploring(synthetic) as user:
        await user.press(TIMELINE, "j")
        view = view_of(user)
        first, event = (view.start, view.step), view.event
        assert "the largest of" in user.screen
        await user.pilot.press(*"+" * 7)
        assert view.step < first[1] / 100 and view.event == event and "100%" in user.screen.splitlines()[-2]
        await user.press("z", "w", "enter", "b", "enter")
        kernels = synthetic.run.analysis.graph["kernels"]
        assert walked == [Row("kernels", kernels.next[event.row]), Row("kernels", event.row)]
        start = view.start
        await user.press("L", "shift+right", "H")
        assert view.start == start + view.width // 4 * view.step
        await user.press("0")
        assert (view.start, view.step) == first


@in_a_loop
async def test_evidence_is_visited_in_order_from_its_longest_piece(synthetic):
    groups = synthetic.run.evidence("launch_bound")
    pieces = sorted((a, b) for group in groups for a, b in zip(group.start, group.end, strict=True))
    longest = int(np.argmax([end - start for start, end in pieces]))
    async with exploring(synthetic) as user:
        user.app.screen.show_on_timeline("Waiting", groups)
        await user.settle()
        view = view_of(user)
        for key, place in (("x", longest), ("n", longest + 1), ("N", longest), ("N", longest - 1)):
            await user.press(key)
            assert view.event.start == pieces[place % len(pieces)][0]
            assert view.start <= view.event.start and view.event.end <= view.end
            assert f"{place % len(pieces) + 1:,} of {len(pieces):,}  Waiting" in user.screen
        await user.press("escape", "n")
        assert "Waiting" not in user.screen and "evidence" not in user.screen


@in_a_loop
async def test_the_mouse_points_zooms_pans_and_folds(synthetic, walked):
    async with exploring(synthetic) as user:
        await user.press(TIMELINE)
        view, row = view_of(user), user.screen.splitlines().index(line_of(user, "rank 1"))
        await user.click(offset=(40, row), times=2)
        assert view.lane.name == "rank 1" and walked == [Row(view.event.table, view.event.row)]
        step, column = view.step, view.column
        await user.pilot._post_mouse_events([events.MouseScrollUp], offset=(40, row), times=3)
        assert view.step < step and view.column == column
        start = view.start
        await user.pilot.mouse_down(offset=(40, row))
        await user.pilot._post_mouse_events([events.MouseMove], offset=(35, row), button=1)
        assert view.start == start + 5 * view.step
        await user.click(offset=(3, row))
        assert "▾ rank 1" in user.screen and user.screen.count("   stream 7") == 2


@in_a_loop
async def test_a_column_is_as_high_as_it_is_busy_at_every_zoom(bursts):
    kernels = bursts.run.analysis.graph["kernels"]
    own = kernels[kernels.device == 0]
    async with exploring(bursts, LARGE) as user:
        await user.press(TIMELINE)
        view, palette = view_of(user), user.app.screen.query_one(Canvas).palette
        for step, height in ((400_000, 1), (90_001, 1), (90_001, 4), (7_003, 3), (800, 1)):
            edges = 3_990_000 + step * np.arange(101)
            rows = event_cells(view.lane, edges, height, palette)
            for column, edge in enumerate(edges[:-1]):
                busy = (np.minimum(own.end, edge + step) - np.maximum(own.start, edge)).clip(0).sum() / step
                # A cell of two colours is full.
                cells = [row[column] for row in rows if row[column][0] in BLOCKS]
                lane = palette.style("text", "lane").bgcolor
                drawn = sum(BLOCKS.index(glyph) if style.bgcolor == lane else 8 for glyph, style in cells)
                assert drawn == max(round(busy * 8 * height), busy > 0)


@in_a_loop
async def test_many_ranks_scroll_and_names_stay_text_without_colour(bursts, monkeypatch, snapshot):
    monkeypatch.setenv("NO_COLOR", "1")
    async with exploring(bursts) as user:
        await user.press(TIMELINE)
        assert user.screen.partition("\n")[2] == snapshot
        await user.click(offset=(20, 3))
        assert r"[bold red]x[/]\x1b[2J 漢字" in user.screen and "\x1b" not in user.screen
        await user.press("G")
        assert "▸ rank 63" in user.screen and "rank 0" not in user.screen


@in_a_loop
async def test_a_capture_from_a_cpu_has_steps_the_host_and_the_load(vllm, snapshot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with exploring(vllm) as user:
        await user.press(TIMELINE)
        assert await user.at_both_sizes() == snapshot
        await user.press("z", "e", "ctrl+t")
        (file,) = tmp_path.iterdir()
        assert file.name in user.messages[0]
        assert {event["ph"] for event in json.loads(file.read_text())["traceEvents"]} == {"X", "C", "M"}


@in_a_loop
async def test_a_log_alone_has_only_the_load(folder, snapshot):
    log = write_log(simulate(Scenario(fault=Fault.REQUEST_LIMIT)), folder / "server.log")
    async with exploring(loaded(log, select=("request_limit",))) as user:
        await user.press(TIMELINE, "f")
        assert await user.at_both_sizes() == snapshot


@in_a_loop
async def test_before_is_beside_after_and_cannot_be_walked(synthetic, folder, snapshot, walked):
    write_nsight(simulate(Scenario(ranks=2, decode_steps=8, layers=2)), folder / "after.sqlite")
    session = loaded(folder / "after.sqlite", select=("launch_bound",), baseline=synthetic.inputs)
    async with exploring(session) as user:
        await user.press(TIMELINE, "v")
        assert await user.at_both_sizes() == snapshot
        await user.press("enter")
        assert "baseline" in user.messages[0] and not walked


@in_a_loop
async def test_an_empty_capture_says_so_and_takes_any_key(folder):
    async with exploring(loaded(Trace().write(folder / "empty.json"), select=("launch_bound",))) as user:
        await user.press(TIMELINE)
        await user.pilot.press(*["+", "j", "l", "z", "w", "n", "f", "v", "e", "enter", "space"])
        await user.click(offset=(40, 10))
        assert "There is nothing to draw" in user.screen and not user.messages
