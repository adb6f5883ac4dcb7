"""HORUS_ORACLE_GRAPHS=200 tries more graphs, and HORUS_ORACLE_SEED=1000 starts from another."""

import os
import re
from collections import Counter
from random import Random

import pytest

from horus_rules.lang.functions import FUNCTIONS
from horus_rules.lang.parser import parse_file, parser
from horus_rules.lang.source import Source

from .comparison import Trial, is_telling
from .expressions import Writer

EXPRESSIONS_A_GRAPH = 16
FIRST = int(os.environ.get("HORUS_ORACLE_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("HORUS_ORACLE_GRAPHS", 10)))
KNOWN_LIMITS = "too large|do not have the same plain fields"


def test_the_compiler_agrees_with_a_naive_evaluator():
    tally = Counter()
    for seed in SEEDS:
        trial = Trial(seed)
        for text in trial.rule_files(EXPRESSIONS_A_GRAPH):
            outcome = trial.compare(text)
            if outcome.verdict == "differed":
                small = trial.shrunk(text)
                pytest.fail(
                    f"HORUS_ORACLE_SEED={seed}\n{small}\n{trial.compare(small).detail}", pytrace=False
                )
            if outcome.verdict == "refused":
                assert re.search(KNOWN_LIMITS, outcome.detail), f"HORUS_ORACLE_SEED={seed}\n{text}"
            tally[outcome.verdict] += 1
            tally["telling"] += outcome.verdict == "agreed" and is_telling(outcome.detail)
    total = len(SEEDS) * EXPRESSIONS_A_GRAPH
    assert tally["agreed"] > 0.95 * total, tally
    assert tally["telling"] > 0.6 * total, f"too many results are empty, false or 0: {tally}"


def test_the_expressions_reach_every_function_and_form():
    forms = {rule.alias for rule in parser().rules if rule.alias} | {"comprehension", "condition", "key"}
    functions = {*FUNCTIONS, "f", "g"}
    for seed in range(500):
        declarations = parse_file(Source("probe.horus", Writer(Random(seed)).rule_file())).declarations
        trees = [tree for each in declarations for tree in each.iter_subtrees()]
        forms -= {tree.data for tree in trees}
        functions -= {tree.children[0] for tree in trees if tree.data == "call"}
        if not forms and not functions:
            return
    pytest.fail(f"never written: {forms | functions}")
