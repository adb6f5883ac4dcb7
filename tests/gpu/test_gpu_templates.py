import pytest

from benchmarks.bare_harness import TEMPLATES, check, peaks_of


@pytest.mark.parametrize("name", TEMPLATES)
def test_each_template_passes_the_checker(rig, name):
    verdict = check(rig, name, peaks=peaks_of(rig.machine.gpu), compiling=False)
    if verdict.reason == "unsupported":
        pytest.skip(verdict.detail)
    assert (verdict.reason, verdict.detail) == (None, None)
    assert verdict.timed or verdict.ran_on != rig.machine.gpu
