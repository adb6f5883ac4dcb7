import re
import tomllib
from pathlib import Path

import pytest

import horus_rules
from horus_rules.agents import runbooks
from horus_rules.agents.topics import EXAMPLES
from horus_rules.authoring.new import new_rule
from horus_rules.diagnose.pipeline import load_program
from horus_rules.lang.program import compile_program
from horus_rules.resources import GUIDES
from tests.conftest import ROOT
from tests.mcp_server.conftest import write
from tests.test_docs import blocks

PAGES = sorted(GUIDES.glob("*.md"))
QUESTIONS = {
    "How fast should decode be on an H100?": "guide estimating",
    "No single kernel stands out, but it is still slow": "guide flat-profiles",
    "We call .item() for each request. How do I batch that?": "guide bulk-calls",
    "Why do I see cudaMalloc calls while serving?": "guide allocations",
    "Our p99 latency is much worse than the median": "guide tails",
    "Is a 2% gain in my benchmark real or just noise?": "guide measuring",
    "acceptance in speculative decoding is low": "rule low_acceptance",
    "prefix_cache_off": "rule prefix_cache_off",
}


def search_runbooks(query, *rules, limit=5):
    return runbooks.search_runbooks(query, load_program([*map(Path, rules)]), limit)


@pytest.mark.parametrize(("question", "source"), QUESTIONS.items())
def test_a_question_finds_its_runbook(question, source):
    assert source in [passage.source for passage in search_runbooks(question, limit=2)]


def test_a_query_is_never_syntax():
    assert search_runbooks('"preempted* NEAR( title: \0 -^') == search_runbooks("preempted near title")
    assert search_runbooks("what is the ?") == search_runbooks("zzyzx") == []


def test_a_rule_of_the_users_is_found():
    mine = write("mine.horus", new_rule("mine").replace("Sampling kernels fill", "Zzyzx kernels fill"))
    assert [passage.source for passage in search_runbooks("zzyzx", mine)] == ["rule mine"]


def test_the_expressions_in_the_guides_run(trace):
    queries = [line for block in blocks("query", PAGES) for line in block.splitlines() if line[0] != "#"]
    with horus_rules.open_run(trace) as run:
        answers = [run.query(text).answer().value for text in [*queries, *EXAMPLES]]
    assert len(answers) > 15 and None not in answers


def test_the_guides_name_real_rules_and_pages():
    texts = "".join(page.read_text() for page in PAGES)
    assert set(re.findall(r"`([a-z]+(?:_[a-z]+)+)`", texts)) <= compile_program().rules.keys()
    assert all((GUIDES / link).exists() for link in re.findall(r"\]\(([^)#]+)", texts))


def test_the_wheel_takes_what_agents_read():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert {"docs/guides", "docs/language.md", "docs/testing.md"} <= {*wheel["only-include"]}
    assert wheel["sources"]["docs"] == "horus_rules/docs"
