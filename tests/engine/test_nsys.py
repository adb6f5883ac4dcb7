"""Against the real Nsight Systems command line, which needs no GPU to export and sum up."""

import csv
import gzip
import os
import subprocess

import pytest

import horus_rules
from fixtures.real_engine import CPU_ENGINE, ENGINES
from horus_rules.diagnose import totals
from tests.traces import graph_of

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def nsys():
    nsys = ENGINES / "nsys"
    if not nsys.exists():
        subprocess.run([CPU_ENGINE, "install", "nsys"], check=True)
    return nsys


def test_kernel_totals_agree_with_nsys_stats(nsys, corpus, tmp_path):
    compared = 0
    for source in sorted((corpus / "nsys").glob("*.sqlite*")):
        content = source.read_bytes()
        (copy := tmp_path / "trace.sqlite").write_bytes(
            gzip.decompress(content) if source.suffix == ".gz" else content
        )
        command = [nsys, "stats", "--quiet", "--report", "cuda_gpu_kern_sum", "--format", "csv", copy]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        rows = list(csv.DictReader(line for line in output.splitlines() if line.count(",") >= 8))
        devices = totals.devices(graph_of(source))
        ours = sum(d.trace.kernel_count for d in devices), sum(d.trace.kernel_time_ns for d in devices)
        theirs = sum(int(row["Instances"]) for row in rows), sum(int(row["Total Time (ns)"]) for row in rows)
        assert ours == theirs, source.name
        compared += bool(rows)
    assert compared >= 10


def test_a_report_is_exported_away_from_its_folder(nsys, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{nsys.parent}{os.pathsep}{os.environ['PATH']}")
    content = (corpus / "nsys/gb200-graph-vs-stream.nsys-rep").read_bytes()
    (report := tmp_path / "-a report").write_bytes(content)
    assert (
        horus_rules.check(report).devices
        == horus_rules.check(corpus / "nsys/gb200-graph-vs-stream.sqlite").devices
    )
    assert list(tmp_path.iterdir()) == [report]

    report.write_bytes(content[: len(content) // 2])
    with pytest.raises(horus_rules.HorusError, match="`nsys export` failed"):
        horus_rules.check(report)
