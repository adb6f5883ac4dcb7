"""Settings and rule files as editors save them. Pilots and workloads have such tests of their own."""

import pytest

from horus_rules.errors import InputError
from horus_rules.lang.source import Source
from horus_rules.settings import read_settings

SETTINGS = 'ignore = ["kv"]  # café\n\n[thresholds]\n\tlaunch_bound.limit = "5 %"  \n'


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_how_a_file_was_saved_changes_nothing(tmp_path, encoding, newline):
    (path := tmp_path / "mes réglages.toml").write_text(SETTINGS, encoding, newline=newline)
    settings = read_settings(path)
    assert (settings.ignore, settings.thresholds) == (("kv",), {"launch_bound.limit": "5 %"})
    assert Source.read(path).text == SETTINGS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SETTINGS.encode("cp1252"), "line 1 is not UTF-8"),
        ("ignore = \u201ckv\u201d".encode(), "straight quotes"),
        (b"time-limit = 30s", "go in quotes"),
        (b"```toml\nignore = []\n```\n", "Remove the lines of ```"),
        (b'# limit = 5%\npacks = ["C:\\Users"]\n', "line 2.*single quotes"),
        (b'version = "1"', "line 1: `version` is a number, so it takes no quotes"),
        (b"time-limit = 30", "line 1: `time-limit` is wrong: `30` is not a duration"),
        (b'\nmemory-limit = "1,5GiB"', "line 2: `memory-limit` is wrong: `1,5GiB` is not a size"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, content, cause):
    (tmp_path / "horus.toml").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_settings(tmp_path / "horus.toml")
