import re
import shlex
from functools import cache
from itertools import takewhile

import pytest
from typer.main import get_command

import horus_rules
from fixtures.synthetic import Scenario, simulate, write_nsight
from horus_rules.cli.main import app
from tests.conftest import ROOT
from tests.manual.commands import LEFT_TO_CI, NOT_RUN, PAGES, commands
from tests.traces import answer_of
from tools import write_reference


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


def links_of(page):
    """Each as a file and a heading, which may be empty."""
    found = re.findall(r"\]\(((?:[\w./-]*\w)?)#?([\w-]*)\)", page.read_text())
    return [((page.parent / (file or page.name)).resolve(), heading) for file, heading in found]


@cache
def headings_of(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    broken = [
        (page.name, file.name, heading)
        for page in PAGES
        for file, heading in links_of(page)
        if not file.exists() or (heading and heading not in headings_of(file))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    linked = {file for file, _ in links_of(ROOT / "README.md")}
    assert [page.name for page in ROOT.glob("docs/*.md") if page.resolve() not in linked] == []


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


def test_every_command_in_the_docs_has_its_options_and_every_command_is_in_the_docs():
    """Also of those that the manual's own test cannot run."""
    root, named, unknown = get_command(app), set(), []
    for line in commands():
        command, words = root, shlex.split(line)
        words = words[words.index("horus-rules") + 1 :] if "horus-rules" in words else []
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
            named.add(id(command))
        options = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        given = {word.partition("=")[0] for word in takewhile(lambda word: word != "--", words)} - {"--help"}
        wrong = [word for word in given if re.fullmatch(r"--?[a-z][\w-]*", word) and word not in options]
        wrong *= not command.context_settings.get("ignore_unknown_options")
        is_no_command = command is root and words and not words[0].startswith("-")
        unknown += [line] * bool(wrong or is_no_command)
    assert unknown == []
    assert [name for name, command in root.commands.items() if id(command) not in named] == []


def test_each_excuse_for_not_running_a_command_is_still_needed():
    assert [excuse for excuse in NOT_RUN if not any(re.search(excuse, line) for line in commands())] == []


def test_ci_makes_each_target_that_is_left_to_it():
    left = {line for line in commands() if re.search(LEFT_TO_CI, line)}
    assert "make test" in left and left <= set((ROOT / ".ci/run").read_text().splitlines())
