"""The installed plugin, loaded through its entry points by a Python that has only the standard library."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fixtures.synthetic import sglang_stand_in, vllm_stand_in
from horus_rules.engines.recorder import install
from horus_rules.errors import HorusError
from horus_rules.ingest.readers.recording import read_recording

MODULES = {
    "vllm": (vllm_stand_in, ["vllm/v1/core/sched/scheduler.py"]),
    "sglang": (sglang_stand_in, ["sglang/srt/managers/scheduler.py", "sglang/srt/runtime_context.py"]),
}
GROUPS = {"vllm": "vllm.general_plugins", "sglang": "sglang.srt.plugins"}
SERVE = """
server = Scheduler(blocks=9)
server.submit("a", 5, 3)
while server.requests:
    server.step()
gc.collect()
print("served", flush=True)
"""


def run_engine(engine, folder, program=SERVE, source=None, output="out"):
    stand_in, names = MODULES[engine]
    for name in names:
        (folder / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "site" / name).write_text(source or Path(stand_in.__file__).read_text())
    (folder / "site" / engine / "__init__.py").write_text("__version__ = '9.9'")
    start = f"""
import gc, os, time
from importlib.metadata import entry_points
for plugin in 2 * list(entry_points(group={GROUPS[engine]!r})):
    plugin.load()()
from {names[0].removesuffix(".py").replace("/", ".")} import Scheduler
"""
    environment = install(folder / "plugin", folder / output, {"PYTHONPATH": str(folder / "site")})
    command = [sys.executable, "-S", "-c", start + program]
    result = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout) == (0, "served\n"), result.stderr
    return [read_recording(path) for path in (folder / output).glob("*")], result.stderr


@pytest.mark.parametrize("engine", MODULES)
def test_an_engine_loads_it_and_is_recorded(engine, tmp_path):
    (recording,), log = run_engine(engine, tmp_path)
    assert (recording.engine, recording.engine_version, recording.kv_tokens, log) == (engine, "9.9", 144, "")
    assert recording.steps.tokens.tolist() == [5, 1, 1]
    assert 2 in recording.pauses.generation
    setting = {"vllm": ("block_size", "16"), "sglang": ("max_running_requests", "48")}[engine]
    assert setting in recording.effective.items()


def test_a_forked_process_writes_its_own_file_while_idle(tmp_path):
    program = f"""
gc.collect()
if os.fork():
    raise SystemExit(os.wait()[1])
{SERVE}
import glob
while not any('"done",2' in open(path).read() for path in glob.glob("out/*")):
    time.sleep(0.05)
os._exit(0)
"""
    recordings, _ = run_engine("vllm", tmp_path, program)
    assert sorted(len(recording.steps) for recording in recordings) == [0, 3]
    assert len({recording.pid for recording in recordings}) == 2


def test_a_second_tensor_parallel_rank_records_only_pauses(tmp_path):
    second = "from sglang.srt.runtime_context import RANKS as r; r.tp_rank = r.attn_tp_rank = r.dp_rank = 1"
    (recording,), _ = run_engine("sglang", tmp_path, second + SERVE)
    assert (len(recording.steps), recording.rank, recording.replica) == (0, 1, 1)
    assert len(recording.pauses)


@pytest.mark.parametrize("engine", MODULES)
def test_an_unknown_engine_gets_one_warning(engine, tmp_path):
    program = "Scheduler(), Scheduler(); print('served')"
    (recording,), log = run_engine(engine, tmp_path, program, source="class Scheduler: pass")
    assert len(recording.warnings) == log.count("not understood") == 1


def test_a_folder_that_cannot_be_written_does_not_stop_the_server(tmp_path):
    (tmp_path / "file").touch()
    recordings, log = run_engine("vllm", tmp_path, output="file/out")
    assert (recordings, log.count("cannot write to")) == ([], 1)


def test_the_plugin_parses_as_python_3_9(tmp_path):
    install(tmp_path, "out", {})
    modules = [ast.parse(path.read_text(), feature_version=(3, 9)) for path in tmp_path.glob("*/*.py")]
    assert modules


@pytest.mark.parametrize(
    ("given", "added"),
    [
        ({}, {}),
        ({"VLLM_PLUGINS": "", "SGLANG_PLUGINS": ""}, {"VLLM_PLUGINS": "horus_recorder"}),
        ({"VLLM_PLUGINS": "a,horus_recorder"}, {"VLLM_PLUGINS": "a,horus_recorder"}),
        ({"SGLANG_PLUGINS": "a,b"}, {"SGLANG_PLUGINS": "a,b,horus_recorder"}),
    ],
)
def test_a_plugin_filter_admits_the_recorder_and_nothing_more(given, added, tmp_path):
    always = {"PYTHONPATH": str(tmp_path), "HORUS_RECORDER_OUTPUT": "/in/container"}
    assert install(tmp_path, "/in/container", given) == always | added


def test_a_folder_that_python_could_not_search_is_refused(tmp_path):
    with pytest.raises(HorusError, match="PYTHONPATH"):
        install(tmp_path / f"a{os.pathsep}b", "out", {})
