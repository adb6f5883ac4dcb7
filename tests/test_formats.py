import html
import io
import json
import re
from urllib.parse import unquote

import numpy as np
import pytest
from markdown_it import MarkdownIt
from rich.console import Console

import horus_rules
from fixtures.synthetic import Fault, Scenario, simulate, write_nsight
from horus_rules.diagnose.pictures import pictures
from horus_rules.diagnose.report import Choices, Patch, Search, Superseded, Suppressed
from horus_rules.graph import ledger
from horus_rules.render import wording
from horus_rules.render.markdown import as_markdown
from horus_rules.render.report import print_report
from horus_rules.render.sarif import as_sarif
from horus_rules.render.terminal import inert
from tests.conftest import ROOT
from tests.pages import HOSTILE, hostile_trace, page_of, trace_with_shapes
from tests.traces import ALL_REDUCE, GEMM, NORM, Trace, graph_of

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    run = simulate(Scenario(fault=Fault.LAUNCH_BOUND, decode_steps=8, layers=2, ranks=2))
    return write_nsight(run, tmp_path_factory.mktemp("formats") / "slow.sqlite")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    return hostile_trace(tmp_path_factory.mktemp("hostile"))


def words(text):
    return set(re.findall(r"[A-Za-z\d]+", text))


def text_of(page):
    return html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</(dt|td|th)>", " ", page)))


def tags(page):
    return set(re.findall(r"<(\w+)", page))


def test_each_format_says_all_that_the_text_does(slow):
    for path in (slow, ROOT / "fixtures/captures/vllm"):
        report, console = horus_rules.check(path), Console(file=io.StringIO(), width=1000)
        print_report(report, console, verbose=True)
        for page in (MARKDOWN.render(as_markdown(report, verbose=True)), page_of(path)):
            assert words(console.file.getvalue()) - words(text_of(page)) == set()


def test_check_writes_each_format_and_still_gates(cli, slow):
    markdown, sarif, page = (
        cli("check", slow, "--format", each, "--fail-above", "1%") for each in ("markdown", "sarif", "html")
    )
    assert [each.exit_code for each in (markdown, sarif, page)] == [1, 1, 1]
    assert markdown.stdout.startswith("# slow.sqlite") and json.loads(sarif.stdout)["version"] == "2.1.0"
    assert page.stdout == page_of(slow)
    assert cli("check", slow, "--format", "html", "--why", "launch_bound").exit_code == 2
    assert "DRAFT" in cli("diff", slow, slow).stdout


def test_markdown_keeps_text_as_text(hostile):
    report = horus_rules.check(hostile)
    lines = [HOSTILE.replace("`", ""), "1. one", "- two", "---", "+", "> three", "&amp; <b> \\*"]
    page = MARKDOWN.render(as_markdown(report.model_copy(update={"warnings": lines}), verbose=True))
    assert not tags(page) & {"script", "img", "a", "b", "em", "ol", "hr", "blockquote"}
    assert page.count("<h1>") == 1 and "\x1b" not in page
    assert set(map(inert, lines)) <= set(re.findall("<li>(.*)</li>", html.unescape(page)))


def test_html_keeps_text_as_text(hostile):
    page = page_of(hostile)
    assert not tags(page) & {"script", "img"} and page.isascii() and "\x1b" not in page
    assert page.count("<svg") == page.count("</svg>") and page.count("</style>") == 1
    assert "<script>alert(1)</script>" in text_of(page) and hostile.name in text_of(page)


def test_a_page_says_what_it_cannot_draw(tmp_path):
    page = page_of(Trace().write(tmp_path / "empty.json"))
    assert "<svg" not in page and "nothing timed to draw" in page


def test_sarif_has_a_result_for_each_finding(slow, monkeypatch):
    monkeypatch.chdir(slow.parent)
    report = horus_rules.check(slow)
    (run,) = as_sarif(report)["runs"]
    first, rules = run["results"][0], run["tool"]["driver"]["rules"]
    assert [rules[result["ruleIndex"]]["id"] for result in run["results"]] == [
        f.rule for f in (*report.findings, *report.superseded)
    ]
    assert first["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "slow.sqlite"}
    assert (first["level"], first["properties"]["bound"]) == ("warning", report.findings[0].bound)
    assert wording.bound(report.findings[0], report) in first["message"]["text"]


def test_sarif_points_at_the_engines_line_and_then_the_input(hostile):
    result = next(
        r for r in as_sarif(horus_rules.check(hostile))["runs"][0]["results"] if r["relatedLocations"]
    )
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "v1/worker/a%20b.py", "uriBaseId": "ENGINE"},
        "region": {"startLine": 12},
    }
    uri = result["relatedLocations"][-1]["physicalLocation"]["artifactLocation"]["uri"]
    assert unquote(uri) == f"file://{hostile}" and " " not in uri


def test_what_is_set_aside_is_still_told(slow):
    report = horus_rules.check(slow)
    cause = report.findings[0]
    changes = {
        "findings": [cause],
        "superseded": [Superseded(**dict(cause) | {"rule": "symptom"}, by=[cause.rule])],
        "suppressed": [Suppressed(**dict(cause) | {"rule": "known"}, reason="Bought and paid for.")],
        "settings": Choices(file=None, ignored=["unwanted"], thresholds={"a.b": "5%"}),
    }
    report = report.model_copy(update=changes)
    text = as_markdown(report, verbose=False)
    for expected in (
        "**Explains:** symptom",
        "Suppressed: Bought and paid for.",
        "a.b = 5%; unwanted not run",
    ):
        assert expected in text
    assert cause.title in as_markdown(report, verbose=True).split("## Start here")[1]
    _, symptom, known = as_sarif(report)["runs"][0]["results"]
    assert (symptom["level"], known["suppressions"][0]["justification"]) == ("note", "Bought and paid for.")


def test_a_remedy_in_full_and_the_next_experiment(slow):
    report = horus_rules.check(slow)
    finding = report.findings[0]
    remedy = next(each for each in finding.remedies if each.changes)
    changes = {
        "changes": [remedy.changes[0].model_copy(update={"search": Search(low=2, high=4096)})],
        "patches": [Patch(engine="vllm", file="v1/x.py", old="a = 1\n```", new="a = 2")],
        "answers": "changed",
    }
    finding = finding.model_copy(update={"remedies": [remedy.model_copy(update=changes)]})
    text = as_markdown(report.model_copy(update={"findings": [finding]}), verbose=True)
    for expected in ("from 2 to 4096", "it changes the answers", "To undo: Restart"):
        assert expected in text
    *_, patch, commands = (token.content for token in MARKDOWN.parse(text) if token.type == "fence")
    assert (
        patch.endswith("-a = 1\n-```\n+a = 2\n") and commands.splitlines() == report.next_experiment.commands
    )


def test_the_text_ends_with_commands_that_are_not_wrapped(slow):
    report, console = horus_rules.check(slow), Console(file=io.StringIO(), width=40)
    print_report(report, console, verbose=False)
    assert console.file.getvalue().endswith("\n".join(report.next_experiment.commands) + "\n")


def test_the_timeline_adds_up_to_the_ledger(slow, tmp_path):
    overlapping = Trace()
    for start in range(1000, 25000, 240):
        overlapping.kernel(NORM, start, 100)
        overlapping.kernel(GEMM, start + 50, 100, stream=8)
        overlapping.kernel(ALL_REDUCE, start + 100, 90, stream=9)
        overlapping.copy("Memcpy DtoD (Device -> Device)", start + 180, 30, stream=10)
    for path in (slow, overlapping.write(tmp_path / "t.json")):
        graph = graph_of(path)
        timeline = pictures(graph).timeline
        span = timeline.end_ns - timeline.start_ns
        for device, lane in enumerate(timeline.lanes):
            drawn = {bucket: np.mean(shares) * span for bucket, shares in lane.buckets.items()}
            assert drawn == pytest.approx(ledger.buckets(graph, device), abs=span * 1e-4)


def test_the_step_in_detail_is_a_typical_one(slow):
    graph = graph_of(slow)
    step, steps = pictures(graph).step, graph["steps"]
    assert step.phase == "decode" and np.sum(list(step.buckets.values()), axis=0) == pytest.approx(
        1, abs=0.01
    )
    assert step.end_ns - step.start_ns == pytest.approx(np.median(steps.duration[steps.phase == 1]), rel=0.1)
    assert step.kernels[0].time_ns >= step.kernels[-1].time_ns > 0


def test_the_roofline_places_a_multiply_by_its_shape(tmp_path):
    roofline = pictures(graph_of(trace_with_shapes(tmp_path))).roofline
    down = next(point for point in roofline.points if point.name == "down")
    flops, moved = 2 * 4 * 512 * 2048, 2 * (4 * 512 + 4 * 2048 + 512 * 2048)
    assert (down.shape, down.count, down.inferred) == ("4 x 512 x 2048", 3, True)
    assert (down.flops_per_ns, down.intensity) == pytest.approx((flops / 10_000, flops / moved))
    assert down.roof_flops_per_ns == pytest.approx(3350 * flops / moved)


def test_a_roofline_says_what_it_lacks(tmp_path):
    page = page_of(trace_with_shapes(tmp_path, gpu="Unheard Of 9000"))
    assert "<circle" in page and 'class="roof"' not in page and "ceilings are not known" in page
    page = page_of(trace_with_shapes(tmp_path) / "trace.json")
    assert "<circle" not in page and "No kernel's shape is known" in page


def test_a_log_gives_its_load(corpus):
    (load,) = pictures(graph_of(corpus / "logs/vllm-0.24-kv-stress.log", window="auto")).loads
    assert 17 <= max(load.series[0].values) <= 19 and load.series[0].name == "running"
