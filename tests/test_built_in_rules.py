"""Runs each test inside the built-in rule files as a case of its own."""

import io
import re

import pytest
from rich.console import Console

from horus_rules.authoring.testing import find_tests, run_test
from horus_rules.authoring.testing.results import Results
from horus_rules.ingest.inputs import list_rule_files
from horus_rules.lang.parser import unquote
from horus_rules.render.rule_tests import print_results
from horus_rules.resources import RULES
from horus_rules.settings import Settings

FILES = list_rule_files([RULES])
# Every worker needs the names, and only the one that runs them needs the rules checked.
NAMES = [
    f"{rule}: {unquote(name)}"
    for file in FILES
    for name, rule in re.findall(r'^test (".*")\s+for (\w+)', file.read_text(), re.MULTILINE)
]


@pytest.fixture(scope="session")
def found():
    program, tests = find_tests(FILES, Settings())
    by_name = {f"{test.rule}: {test.name}": test for test in tests}
    assert sorted(by_name) == sorted(NAMES) and len(by_name) == len(tests)
    return program, by_name


@pytest.mark.parametrize("name", NAMES)
def test_in_a_rule_file(found, name):
    program, tests = found
    result = run_test(tests[name], program)
    if not result.passed:
        print_results(Results(files=1, tests=[result]), Console(file=(shown := io.StringIO())), verbose=False)
        pytest.fail(shown.getvalue(), pytrace=False)
