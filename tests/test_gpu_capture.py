"""The part of the GPU capture that a CPU can run: the eager loops, their faults and the files."""

import gzip
import json
import os
import socket
import subprocess

import pytest

from fixtures.real_engine import ENGINES
from tests.conftest import ROOT
from tests.traces import asking

pytestmark = pytest.mark.kernels


def test_its_traces_are_read_and_hold_their_faults(tmp_path):
    command = [ENGINES / "kernels/venv/bin/python", "-m", "fixtures.gpu_capture", tmp_path, "--cpu"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["device"] == "cpu" and len(manifest["traces"]) == 7
    assert all(list((ROOT / "rules").glob(f"*/{trace['rule']}.horus")) for trace in manifest["traces"])

    texts = {
        t["fault"]: gzip.decompress((tmp_path / t["file"]).read_bytes()).decode() for t in manifest["traces"]
    }
    for fault, operator in {
        "host_sync": "item",
        "vocabulary_sort": "sort",
        "needless_copies": "contiguous",
    }.items():
        assert texts[fault].count(f'"aten::{operator}"') >= texts[None].count(f'"aten::{operator}"') + 16
    assert f'"{socket.gethostname()}"' not in texts[None]
    ask = asking(tmp_path / "eager-healthy.json.gz", tmp_path / "config.json")
    assert ask('count(s for s in steps if s.phase == "decode" and s.running == 4)') == 16
