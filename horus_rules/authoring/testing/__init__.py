"""Tests inside rule files. docs/testing.md explains them."""

from horus_rules.authoring.testing.plan import check_test
from horus_rules.authoring.testing.runner import find_tests, run_test, run_tests

__all__ = ["check_test", "find_tests", "run_test", "run_tests"]
