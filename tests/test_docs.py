import re
import shlex

import pytest

import horus_rules
from fixtures.synthetic import Scenario, simulate, write_nsight
from tests.conftest import ROOT
from tests.traces import answer_of
from tools import write_reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    return [
        block
        for page in pages
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    write_nsight(simulate(Scenario(decode_steps=8, layers=2)), folder / "trace.sqlite")
    return folder


def test_the_reference_pages_are_current():
    stale = [page.name for page, text in write_reference.pages().items() if page.read_text() != text]
    assert not stale, "run `make docs`"


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\(([^)#:]*\w)(?:#[^)]*)?\)", page.read_text())
    ]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_rules_in_the_docs_run(folder):
    (folder / "mine.horus").write_text("\n".join(blocks("horus", [ROOT / "docs/language.md"])))
    report = horus_rules.check(folder / "trace.sqlite", rules=folder / "mine.horus")
    assert answer_of(report, "heavy_attention") == "cleared"
    assert 0 < report.metrics["tiny_kernel_share"].value < 1


def test_the_queries_in_the_docs_run(folder):
    queries = [line for block in blocks("query") for line in block.splitlines() if line[0] != "#"]
    with horus_rules.open_run(folder / "trace.sqlite", baseline=folder / "trace.sqlite") as run:
        answers = {text: run.query(text).answer().value for text in queries}
    assert answers["decode_step_time / baseline(decode_step_time)"] == 1
    assert answers["max(n for n in range(1, 9) by (1 - pow(0.7, n + 1)) / (1 + 0.1 * n))"] == 4


def test_the_commands_and_python_in_the_docs_run(cli, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    lines = [line for block in blocks("sh") for line in block.splitlines()]
    commands = [
        shlex.split(line, comments=True)[1:]
        for line in lines
        if re.match(r"horus-rules \w+ trace.sqlite", line)
    ]
    assert len(commands) >= 4
    assert [command for command in commands if cli(*command).exit_code] == []
    for block in blocks("python"):
        if "trace.sqlite" in block:
            exec(block)
    assert capsys.readouterr().out.endswith(" count\n")
