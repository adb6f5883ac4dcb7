import os
import stat
import sys

import pytest

from horus_rules import cache
from horus_rules.lang import compiled


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(compiled, "FILE", tmp_path / "compiled.rules")
    monkeypatch.setattr(sys, "dont_write_bytecode", False)


def test_one_version_is_kept_beside_the_bytecode():
    compiled.store("old", [1])
    compiled.store("new", [2])
    assert (compiled.load("old", list), compiled.load("new", list)) == (None, [2])
    assert not cache.entries()


def test_damage_is_a_miss():
    compiled.store("name", ["five"])
    compiled.FILE.write_bytes(compiled.FILE.read_bytes().replace(b"five", b"nine"))
    assert compiled.load("name", list) is None


@pytest.mark.parametrize("obstacle", ["unwritable", "no bytecode"])
def test_the_users_cache_stands_in(obstacle, tmp_path, monkeypatch):
    if obstacle == "unwritable":
        monkeypatch.setattr(compiled, "FILE", tmp_path / "absent" / "compiled.rules")
    else:
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
    compiled.store("name", [1])
    assert compiled.load("name", list) == [1] and not compiled.FILE.exists()


def test_only_its_owner_can_write_it_whatever_the_umask():
    usual = os.umask(0)
    try:
        compiled.store("name", [1])
    finally:
        os.umask(usual)
    assert stat.S_IMODE(compiled.FILE.stat().st_mode) == 0o644
