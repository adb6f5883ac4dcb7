import gc
import os
import re
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from horus_rules.cli.main import app

ROOT = Path(__file__).parent.parent

gc.set_threshold(100_000)  # as the command line does

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Only horus-rules reads this: the engines' downloads stay where they are."""
    with pytest.MonkeyPatch.context() as patch:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(usual / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def corpus():
    folder = ROOT.parent / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip("the public corpus is not at ../shared/corpus")
    return folder


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each real engine's tests stay on one worker, which installs it once and shares its captures."""
    for item in items:
        if item.get_closest_marker("engine"):
            engine = re.search(r"\[(vllm|sglang)", item.name)
            item.add_marker(pytest.mark.xdist_group(engine[1] if engine else "tools"))
