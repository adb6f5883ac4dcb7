"""HORUS_ORACLE_GRAPHS=200 tries more graphs, and HORUS_ORACLE_SEED=1000 starts from another."""

import os
import re
from collections import Counter
from random import Random

import pytest

from horus_rules.lang.functions import FUNCTIONS
from horus_rules.lang.parser import parse_file, parser
from horus_rules.lang.source import Source

from .comparison import Trial
from .expressions import Writer

FIRST = int(os.environ.get("HORUS_ORACLE_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("HORUS_ORACLE_GRAPHS", 12)))
EXPRESSIONS_A_GRAPH = 20
KNOWN_LIMITS = "too large|do not have the same plain fields"


def rule_files(seed):
    return [Writer(Random(f"{seed} {number}")).rule_file() for number in range(EXPRESSIONS_A_GRAPH)]


def test_the_compiler_agrees_with_a_naive_evaluator():
    tally = Counter()
    for seed in SEEDS:
        trial = Trial(seed)
        for text in rule_files(seed):
            outcome = trial.compare(text)
            if outcome.verdict == "differed":
                small = trial.shrunk(text)
                pytest.fail(
                    f"HORUS_ORACLE_SEED={seed}\n{small}\n{trial.compare(small).detail}", pytrace=False
                )
            if outcome.verdict == "refused":
                assert re.search(KNOWN_LIMITS, outcome.detail), f"HORUS_ORACLE_SEED={seed}\n{text}"
            tally[outcome.verdict] += 1
            tally["some"] += outcome.verdict == "agreed" and bool(outcome.detail)
            tally["telling"] += outcome.verdict == "agreed" and any(
                any(row.values()) for row in outcome.detail
            )
    total = len(SEEDS) * EXPRESSIONS_A_GRAPH
    assert tally["agreed"] > 0.9 * total, tally
    assert tally["some"] > 0.55 * total, f"too many results are empty or missing: {tally}"
    assert tally["telling"] > 0.4 * total, f"too many results hold only false or 0: {tally}"
    print(dict(tally))


def test_the_expressions_reach_every_function_and_form():
    texts = [text for seed in range(12) for text in rule_files(seed)]
    declarations = [each for text in texts for each in parse_file(Source("probe.horus", text)).declarations]
    trees = [tree for each in declarations for tree in each.iter_subtrees()]
    assert {tree.children[0] for tree in trees if tree.data == "call"} >= {*FUNCTIONS, "f", "g"}
    forms = {rule.alias for rule in parser().rules if rule.alias} | {"comprehension", "condition", "key"}
    assert {tree.data for tree in trees} >= forms
