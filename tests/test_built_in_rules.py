"""Runs each test inside the built-in rule files as a case of its own."""

import io

import pytest
from rich.console import Console

from horus_rules.authoring.testing import find_tests, run_test
from horus_rules.authoring.testing.results import Results
from horus_rules.ingest.inputs import list_rule_files
from horus_rules.render.rule_tests import print_results
from horus_rules.resources import RULES
from horus_rules.settings import Settings

PROGRAM, TESTS = find_tests(list_rule_files([RULES]), Settings())


@pytest.mark.parametrize("test", TESTS, ids=lambda test: f"{test.rule}: {test.name}")
def test_in_a_rule_file(test):
    result = run_test(test, PROGRAM)
    if not result.passed:
        print_results(Results(files=1, tests=[result]), Console(file=(shown := io.StringIO())), verbose=False)
        pytest.fail(shown.getvalue(), pytrace=False)
