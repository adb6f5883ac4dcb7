import gzip
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from horus_rules.errors import HorusError
from horus_rules.ingest.records.capture import FORMATS, periods_of
from horus_rules.ingest.records.capture_nvml import Machine, Process, Reading
from horus_rules.lab.capture import CaptureError, CaptureOptions, drive, monitor, run, run_capture, sending
from horus_rules.lab.capture.ports import free_port
from horus_rules.lab.load import Workload
from tests.verify.pilots import FAKE, is_running, wait_for

LOAD = Workload(requests=10, concurrency=2, input_tokens=4, output_tokens=3)


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    monkeypatch.setattr(drive, "SETTLE_S", 0.01)
    monkeypatch.setattr(run, "SETTLE_S", 0.01)
    monkeypatch.setattr(sending, "SETTLE_S", 0.01)
    monkeypatch.setitem(sys.modules, "pynvml", None)
    monkeypatch.setenv("FAKE_REPLY_S", "0.01")
    monkeypatch.chdir(tmp_path)


def serve(*flags, engine="vllm", port=None):
    return [*FAKE, engine, "serve", "model", "--port", str(port or free_port()), "--pids", "pids", *flags]


def capture(**options):
    defaults = {"output": Path("out"), "workload": LOAD, "warm_up": 2, "source_index": False}
    return run_capture(CaptureOptions(**defaults | options))


def files():
    return {str(path.relative_to("out")): path for path in Path("out").rglob("*") if path.is_file()}


def facts(name):
    path = Path("out", name)
    (reader,) = (each for each in FORMATS if each.recognises(path.read_text()))
    return reader.read(path)[0]


def gaps(result):
    return {gap.what: gap.why for gap in result.manifest.missing}


def assert_nothing_is_left():
    pids = [int(pid) for pid in Path("pids").read_text().split()]
    assert pids
    assert [pid for pid in pids if is_running(pid)] == []


@contextmanager
def running(*flags, engine="vllm"):
    port = free_port()
    with subprocess.Popen([*FAKE, engine, "serve", "model", "--port", str(port), *flags]) as server:
        try:
            wait_for(lambda: psutil.Process(server.pid).net_connections())
            yield port
            assert server.poll() is None
        finally:
            server.kill()
            for start in Path("starts.jsonl").read_text().splitlines():
                if (pids := json.loads(start)["pids"])[0] == server.pid:
                    psutil.Process(pids[1]).kill()  # the daemon that it leaves


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_a_capture_holds_the_run_and_none_of_its_secrets(engine, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hunter2-from-the-environment")
    Path("model").mkdir()
    Path("model/config.json").write_text('{"num_hidden_layers": 2}')
    flags = ("--tensor-parallel-size", "1", "--api-key", "hunter2", "--admin-api-key", "hunter2admin")

    result = capture(command=serve(*flags, engine=engine))

    own = ["config.json", "flags.json", "metrics.jsonl", "recorder/fake.recording.jsonl", "server.log"]
    own += ["traces/rank0.trace.json.gz"]
    assert files().keys() - {"server-0/gil.json"} == {
        "capture.json",
        "client.jsonl",
        *(f"server-0/{name}" for name in own),
    }
    for path in files().values():
        data = path.read_bytes()
        assert b"hunter2" not in (gzip.decompress(data) if path.suffix == ".gz" else data), path
    assert list(json.loads(files()["capture.json"].read_text()))[:3] == ["format", "version", "status"]
    manifest = facts("capture.json")
    assert (result.manifest.status, manifest.engine, manifest.gpus) == ("complete", engine, 1)
    assert manifest.requested["api_key"] == "***"
    assert any("nvidia-ml-py" in warning for warning in manifest.warnings)
    assert (
        facts("server-0/flags.json").effective[{"vllm": "model", "sglang": "model_path"}[engine]] == "model"
    )
    # The warm-up is in neither the client's count nor the metrics'.
    figures = {figure.name: figure.value for figure in facts("server-0/metrics.jsonl").figures}
    assert figures["generated_tokens"] == result.summary.output_tokens == 30
    start, end = periods_of(files()["capture.json"]).measured
    assert start < result.manifest.profiled.start
    assert start < end
    starting, writing = result.manifest.paused
    assert (starting.end, writing.start) == (result.manifest.profiled.start, result.manifest.profiled.end)
    profiled_after = files()["server-0/server.log"].read_text().partition("profiling after ")[2].split()[0]
    assert int(profiled_after) >= 2 + 2
    assert "one child failed" not in files()["server-0/server.log"].read_text()
    assert_nothing_is_left()


@pytest.mark.parametrize(
    ("fault", "options", "said", "kept"),
    [
        (
            "raise",
            {},
            "status 1 before it was ready.\nLikely cause: ValueError: the first cause",
            "server.log",
        ),
        ("never-ready", {"start_timeout": 2}, "not ready after 2 s", "server.log"),
        ("die-later", {}, "Likely cause: it ran out of memory", "metrics.jsonl"),
        ("hang-later", {"timeout": 1}, "the server hangs", "metrics.jsonl"),
        ("refuse", {}, "every request failed (HTTP 400). The server said: the prompt is too", "flags.json"),
        ("no-trace", {}, "there is no trace", "metrics.jsonl"),
    ],
)
def test_a_failure_is_explained_and_what_was_captured_is_kept(fault, options, said, kept):
    with pytest.raises(CaptureError) as raised:
        capture(command=serve("--fault", fault, "--api-key", "hunter2"), **options)

    assert said in str(raised.value)
    assert "hunter2" not in str(raised.value)
    assert f"server-0/{kept}" in files()
    assert facts("capture.json").warnings[0].startswith("The capture is partial")
    assert_nothing_is_left()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_our_processes_and_no_others(number):
    door = "import typer; from horus_rules.cli.capture import capture; typer.run(capture)"
    options = ["-o", "out", "--warm-up", "0", "--profile-after", "0", "--profile-seconds", "600"]
    with subprocess.Popen(
        [sys.executable, "-c", door, *options, "--", *serve("--fault", "hang-later")]
    ) as ours:
        wait_for(lambda: Path("held").exists() or ours.poll() is not None)
        with running():
            ours.send_signal(number)
            assert ours.wait(120) == 128 + number

    assert number.name in json.loads(files()["capture.json"].read_text())["cause"]
    assert {"client.jsonl", "server-0/traces/rank0.trace.json.gz"} <= files().keys()
    assert_nothing_is_left()


def test_a_release_without_our_profiler_flag_is_started_the_older_way():
    assert capture(command=serve("--fault", "old")).manifest.status == "complete"
    assert "server-0/traces/rank0.trace.json.gz" in files()


def test_the_source_is_found_through_the_servers_interpreter_and_never_imported(monkeypatch):
    Path("site/vllm").mkdir(parents=True)
    Path("site/vllm/__init__.py").write_text("open('imported', 'w')")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    result = capture(command=serve(), source_index=True, profiler="none", profile_after=600)

    assert result.manifest.status == "complete"
    assert "site/vllm" in gaps(result)["source index"]  # found, and refused for having no flags
    assert not Path("imported").exists()


def test_nvml_is_sampled_for_the_servers_own_processes(monkeypatch):
    def sample(ours):
        pids = Path("pids").read_text().split() if Path("pids").exists() else []
        held = [Process(pid, 5, pid in ours) for pid in (os.getpid(), *map(int, pids))]
        return [Reading(time=1, gpu=0, memory_free=1, processes=held)]

    monkeypatch.setattr(monitor, "Gpus", lambda: SimpleNamespace(machine=Machine, sample=sample, close=int))
    capture(command=serve(), profiler="none")

    memory = {use.owner: use.bytes for use in facts("server-0/nvml.jsonl").memory}
    assert memory == {"unattributed": 10, "other_processes": 5, "unused": 1}


def test_attaching_says_what_it_cannot_get_and_leaves_the_server_running():
    with running() as port:
        result = capture(attach=[f"127.0.0.1:{port}"])

    assert result.manifest.status == "complete"
    assert result.manifest.gpus is None
    assert "--profiler-config.profiler=torch" in gaps(result)["trace"]
    assert "VLLM_SERVER_DEV_MODE" in gaps(result)["effective flags or GPU count"]
    assert {"server log", "recorder output"} <= gaps(result).keys()


def test_prefill_and_decode_servers_are_told_apart_and_all_their_gpus_counted():
    flags = ("--admin-api-key", "key", "--disaggregation-mode")
    with (
        running(*flags, "prefill", "--tensor-parallel-size", "2", engine="sglang") as prefill,
        running(
            *flags, "decode", "--tensor-parallel-size", "4", "--fault", "lost-rank", engine="sglang"
        ) as decode,
    ):
        addresses = [f"127.0.0.1:{prefill}", f"127.0.0.1:{decode}"]
        with pytest.raises(CaptureError, match="--router"):
            capture(attach=addresses, output=Path("refused"))
        result = capture(attach=addresses, router=addresses[0], admin_key="key")

    assert [(server.role, server.gpus) for server in result.manifest.servers] == [
        ("prefill", 2),
        ("decode", 4),
    ]
    assert facts("capture.json").gpus == 6
    assert "server-0/traces/rank1.trace.json.gz" in files()
    assert "no trace of every rank for server-1" in " ".join(result.warnings)


def test_the_users_commands_start_fetch_and_stop_each_replica(tmp_path):
    server = shlex.join([*FAKE, "vllm", "serve", "model"])
    result = capture(
        start=f"env $HORUS_ENV {server} --port $HORUS_PORT $HORUS_FLAGS & echo $! >> pids",
        fetch='cp -r "$HORUS_FOLDER"/. "$HORUS_INTO"',
        stop="echo $HORUS_SERVER >> stopped",
        addresses=[f"127.0.0.1:{free_port()}" for _ in range(2)],
        remote_folder=str(tmp_path / "remote"),
    )

    assert (result.manifest.status, result.manifest.gpus) == ("complete", 2)
    assert Path("stopped").read_text().split() == ["0", "1"]
    for name in ("server.log", "traces/rank0.trace.json.gz", "recorder/fake.recording.jsonl"):
        assert {f"server-0/{name}", f"server-1/{name}"} <= files().keys()
    assert_nothing_is_left()


def test_the_stop_command_runs_after_a_failed_start():
    with pytest.raises(CaptureError, match=r"(?s)status 3.*no such image"):
        capture(
            start="echo no such image; exit 3",
            stop="touch stopped",
            addresses=[f"127.0.0.1:{free_port()}"],
            engine="vllm",
            profiler="none",
        )
    assert Path("stopped").exists()


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(HorusError, match="cannot be used"):
        capture(command=serve(port=taken.getsockname()[1]))
    assert not Path("out").exists()


def test_attaching_to_nothing_leaves_no_folder_in_the_way():
    with socket.socket() as closed, pytest.raises(HorusError, match="no answer"):
        closed.bind(("127.0.0.1", 0))
        capture(attach=[f"127.0.0.1:{closed.getsockname()[1]}"])
    assert not Path("out").exists()


def test_nothing_is_overwritten():
    Path("out").mkdir()
    Path("out/mine").touch()
    with pytest.raises(HorusError, match="overwrites nothing"):
        capture(command=serve())
    assert list(files()) == ["mine"]
    assert not Path("pids").exists()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "Give one of"),
        ({"command": [*FAKE, "vllm", "serve", "m", "--host", "0.0.0.0"]}, "loopback only"),
        ({"command": ["no-such-program", "vllm", "serve"]}, "PATH"),
        ({"command": ["docker", "run", "vllm"]}, "--start"),
        ({"command": ["true"]}, "--engine"),
        ({"command": ["true", "vllm"]}, "--address"),
        ({"start": "true"}, "--stop"),
        ({"attach": ["127.0.0.1:1", "http://127.0.0.1:1/v1"]}, "twice"),
        ({"command": ["true"], "engine": "vlm"}, "did you mean `vllm`"),
        ({"command": ["true"], "profile_seconds": 0}, "above 0"),
    ],
)
def test_a_mistake_is_refused_before_anything_starts(options, said):
    with pytest.raises(HorusError, match=said):
        capture(**options)
    assert not Path("out").exists()
