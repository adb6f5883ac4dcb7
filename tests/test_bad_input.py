import gzip
import sqlite3
from contextlib import closing

import pytest

from fixtures.synthetic import Scenario, simulate, write_kineto, write_nsight


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder, run = tmp_path_factory.mktemp("good"), simulate(Scenario(decode_steps=8, layers=2))
    with closing(sqlite3.connect(folder / "other.db")) as other:
        other.execute("CREATE TABLE recipes (name)")
    paths = {
        "json": write_kineto(run, folder)[0],
        "sqlite": write_nsight(run, folder / "t"),
        "db": folder / "other.db",
    }
    return {kind: path.read_bytes() for kind, path in paths.items()}


def half(content):
    return content[: len(content) // 2]


BAD = {
    "empty": (lambda good: b"", "empty"),
    "empty gzip": (lambda good: gzip.compress(b""), "empty"),
    "cut in the header": (lambda good: b'{"schemaVersion": 1, "deviceProp', "cut short"),
    "cut gzip of a database": (lambda good: half(gzip.compress(good["sqlite"])), "cut short"),
    "cut gzip of metrics": (lambda good: gzip.compress(b"# TYPE vllm:a gauge\n" * 999)[:-12], "cut short"),
    "bad zstd": (lambda good: b"\x28\xb5\x2f\xfd" + b"\xff" * 99, "zstd stream is damaged"),
    "cut database": (lambda good: half(good["sqlite"]), "cut short"),
    "bad gzip": (lambda good: gzip.compress(good["json"])[:-8] + b"\0" * 8, "damaged"),
    "holed JSON": (lambda good: half(good["json"]) + b'"\0\0]}:' + half(good["json"]), "damaged"),
    "holed database": (lambda good: half(good["sqlite"]) + b"\xff" * len(half(good["sqlite"])), "damaged"),
    "two traces": (lambda good: good["json"] * 2, "joined end to end"),
    "other JSON": (lambda good: b'{"name": "a package"}', "not a"),
    "JSON list": (lambda good: b"[1, 2]", "not a"),
    "other database": (lambda good: good["db"], "not an Nsight"),
    "browser trace": (
        lambda good: b'{"traceEvents": [{"ph": "X", "cat": "v8", "ts": 1, "dur": 1}]}',
        "PyTorch",
    ),
    "picture": (lambda good: b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a"),
    "zip": (lambda good: b"PK\x03\x04" + bytes(40), "unpacked"),
    "report without nsys": (lambda good: b"NVIDIA Tegra Profiler Report 2025", "nsys export"),
}


@pytest.mark.parametrize("case", BAD)
def test_one_message_names_the_file_and_the_cause(cli, tmp_path, monkeypatch, good, case):
    monkeypatch.setenv("PATH", str(tmp_path))
    make, cause = BAD[case]
    (path := tmp_path / "input").write_bytes(make(good))
    result = cli("check", path)
    assert (result.exit_code, result.stdout) == (2, "")
    (message,) = result.stderr.splitlines()
    assert message.startswith(f"error: {path}: ") and cause in message.removeprefix(f"error: {path}")


def test_missing_files_and_empty_folders(cli, tmp_path):
    assert "no such file" in cli("check", tmp_path / "nothing").stderr
    assert "the folder is empty" in cli("check", tmp_path).stderr
    (tmp_path / "notes.txt").write_text("hello")
    result = cli("check", tmp_path)
    assert result.exit_code == 2 and "holds no" in result.stderr


@pytest.mark.parametrize("lost", [lambda whole: whole[:40], lambda whole: b""], ids=["cut", "empty"])
def test_a_damaged_rank_in_a_folder_is_not_skipped(cli, tmp_path, good, lost):
    (tmp_path / "rank-0.json").write_bytes(good["json"])
    (tmp_path / "rank-1.json").write_bytes(lost(good["json"]))
    result = cli("check", tmp_path)
    assert result.exit_code == 2 and "rank-1.json" in result.stderr


@pytest.mark.parametrize(
    "option",
    [
        "--window=5",
        "--window=1:2",
        "--window=2s:1s",
        "--window=9min:10min",
        "--fail-above=5",
        "--fail-above=x",
        "--rules=nowhere",
    ],
)
def test_bad_options(cli, tmp_path, good, option):
    (tmp_path / "t").write_bytes(good["json"])
    result = cli("check", tmp_path / "t", option)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)


def test_nothing_is_written_beside_an_input(cli, tmp_path, good):
    (path := tmp_path / "t.sqlite").write_bytes(good["sqlite"])
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = WAL")  # opening such a file usually makes two more
    before = path.read_bytes(), tmp_path.stat().st_mtime_ns
    tmp_path.chmod(0o555)
    assert cli("check", path).exit_code == 0
    tmp_path.chmod(0o755)
    assert (path.read_bytes(), tmp_path.stat().st_mtime_ns) == before
