"""Traces that the real engines write today."""

import pytest

import horus_rules
from fixtures.engine_capture import capture

pytestmark = pytest.mark.engine


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_the_steps_are_those_that_the_requests_took(engine, tmp_path):
    captured = capture(engine, tmp_path)
    report = horus_rules.check(captured.folder)
    (host,) = report.hosts
    assert report.run.engine == engine
    assert (host.steps.prefill, host.steps.decode) == (captured.prefill_steps, captured.decode_steps)
