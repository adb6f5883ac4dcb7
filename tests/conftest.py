import functools
import gc
import os
import re
import signal
import sys
from importlib.metadata import entry_points
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
from hypothesis import settings
from sqlite_utils import Database
from typer.testing import CliRunner

from horus_rules.cli.main import app
from horus_rules.workers import cores

ROOT = Path(__file__).parent.parent

gc.set_threshold(100_000)  # as the command line does
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    """One empty cache, which the workers inherit. The engines' downloads stay where they are."""
    if not hasattr(config, "workerinput"):
        usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        os.environ.setdefault("HF_HOME", str(usual / "huggingface"))
        cache = TemporaryDirectory(prefix="horus-tests-", ignore_cleanup_errors=True)
        os.environ["XDG_CACHE_HOME"] = cache.name
        config.add_cleanup(cache.cleanup)


def pytest_xdist_auto_num_workers():
    """One more than the cores, since the tests of screens and servers spend much of their time waiting."""
    return cores() + 1


@pytest.fixture(scope="session", autouse=True)
def packs_are_looked_for_once():
    """Hundreds of checks would each read the metadata of every installed package."""
    found = functools.cache(lambda path, group: entry_points(group=group))
    with patch("horus_rules.packs.entry_points", lambda group: found(tuple(sys.path), group)):
        yield


@pytest.fixture(scope="session", autouse=True)
def notebooks_do_not_wait_for_the_disk():
    """That guards against a power cut, and would take most of an experiment's time here."""

    def unsynced(connection, **options):
        connection.execute("PRAGMA synchronous = OFF")
        return Database(connection, **options)

    with patch("horus_rules.lab.verify.notebook.Database", unsynced):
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
