"""Each test first checks its files in this process, and then moves them to the nodes."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import psutil
import pytest

import horus_rules
from fixtures.synthetic import Fault, Scenario, simulate, write_log, write_nsight, write_recording
from fixtures.synthetic.machines import Machine, write_on_machines
from horus_rules.cluster import Cluster, connect
from horus_rules.errors import HorusError
from horus_rules.graph.spill import no_room
from horus_rules.ingest import traces
from horus_rules.ingest.cluster_inputs import files_of, find
from horus_rules.settings import Settings
from horus_rules.units import MS, SECOND
from tests.conftest import ROOT
from tests.records.test_metric_dumps import dump
from tests.test_machines import COLLECTIONS, write_process, write_trace
from tests.traces import findings

pytestmark = pytest.mark.cluster

SMALL = Scenario(layers=2, decode_steps=12)
FEW = Settings(select=["rank_skew", "launch_bound", "request_limit"])


@cache
def late_rank():
    return simulate(replace(SMALL, ranks=4, fault=Fault.LATE_RANK))


@pytest.fixture(scope="module")
def joined(local):
    """Workers last as long as the program that asked for them."""
    with connect(local.address) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def afresh(local, joined, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lost, earlier = Cluster.lost, joined.lost()
    monkeypatch.setattr(Cluster, "lost", lambda self: [name for name in lost(self) if name not in earlier])
    yield
    for node in local.nodes.values():
        shutil.rmtree(node.folder / "run", ignore_errors=True)


@pytest.fixture
def scatter(local):
    """Moves each file under `run` to the node whose pattern it first matches."""

    def move(**patterns):
        for name, pattern in patterns.items():
            for path in filter(Path.is_file, [*Path("run").rglob(pattern)]):
                (local.nodes[name].folder / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, local.nodes[name].folder / path)
        assert not any(map(Path.is_file, Path("run").rglob("*")))
        shutil.rmtree("run")

    return move


@pytest.fixture
def on_ray(local):
    return lambda *inputs, **options: horus_rules.check(
        *inputs, ray=local.address, **{"settings": FEW} | options
    )


@pytest.fixture
def before_each_read(monkeypatch):
    """Has a worker call a function with a trace's name, just before it reads the trace."""

    def patch(first):
        def part(name, *arguments):
            from horus_rules.ingest.traces import _part

            first(name.name)
            return _part(name, *arguments)

        monkeypatch.setattr(traces, "_part", part)

    return patch


def write_ranks(**second):
    write_on_machines(late_rank(), [Machine(Path("run")), Machine(Path("run"), **second)])


def test_ranks_on_machines_with_other_clocks_give_the_report_of_one_process(scatter, on_ray):
    write_ranks(ahead_ns=40 * SECOND, drift=50e-6, begins_ns=2 * MS)
    write_log(late_rank(), Path("run/server.log"))
    write_recording(late_rank(), Path("run"))
    Path("run/notes.txt").write_text("A stray.")
    Path("run/stray.json").write_text('{"a": 1}')
    here = horus_rules.check("run")
    scatter(b="rank-[01]*", c="rank-[23]*", a="*")
    # Only here can it see the strays, for which a suggested command names each file and not the folder.
    assert on_ray("run", settings=None).model_copy(update={"next_experiment": here.next_experiment}) == here
    assert findings(here)["rank_skew"].ranks == [late_rank().late_rank]
    assert any("clocks differ by up to 40 s" in warning for warning in here.warnings)


def test_nodes_are_a_sign_of_other_clocks_though_no_gpu_index_repeats(scatter, on_ray):
    write_on_machines(late_rank(), [Machine(Path("run"))])
    true = horus_rules.check("run", settings=FEW)
    write_on_machines(late_rank(), [Machine(Path("later"), ahead_ns=SECOND)])
    shutil.move("later/rank-3.pt.trace.json", "run/rank-3.pt.trace.json")
    scatter(b="rank-3*", c="*")
    assert on_ray("run").findings == true.findings != []


def test_a_real_capture_and_metrics_dumps_are_read_in_parts(local, scatter, on_ray):
    shutil.copytree(ROOT / "fixtures/captures/vllm", "run/capture")
    Path("run/dumps").mkdir()
    for name, text in (("before", dump(200, 1)), ("after", dump(500, 4))):
        Path("run/dumps", name).write_text(text)
    here = [horus_rules.check(path, settings=FEW) for path in ("run/capture", "run/dumps")]
    scatter(a="*.gz", b="[bcf]*", c="*")
    assert [on_ray("run/capture"), on_ray("run/dumps")] == here


def test_equal_names_on_two_nodes_are_told_apart_and_an_edit_is_noticed(local, on_ray):
    write_ranks()
    for name, rank in (("b", 0), ("c", 2)):
        (local.nodes[name].folder / "run").mkdir()
        shutil.move(f"run/rank-{rank}.pt.trace.json", local.nodes[name].folder / "run/trace.json")
    shutil.move("run", "rest")
    assert [each.path for each in on_ray("run").inputs] == ["b:run/trace.json", "c:run/trace.json"]
    assert [device.rank for device in on_ray("c:run").devices] == [2]
    shutil.copy("rest/rank-3.pt.trace.json", local.nodes["c"].folder / "run/trace.json")
    assert [device.rank for device in on_ray("c:run").devices] == [3]


def test_a_disk_that_all_nodes_share_is_read_once_and_by_all(on_ray, before_each_read, tmp_path):
    def tally(name):
        with (tmp_path / "tally").open("a") as file:
            print(name, Path.cwd().name, file=file)

    write_ranks()
    here = horus_rules.check("run", settings=FEW)
    before_each_read(tally)
    assert on_ray("run") == here
    names, nodes = zip(*map(str.split, Path("tally").read_text().splitlines()), strict=True)
    assert sorted(names) == sorted(path.name for path in Path("run").iterdir())
    assert set(nodes) == set("abc")
    assert on_ray("run", "run/rank-1*").devices == on_ray("*:run").devices == here.devices


def test_a_killed_worker_changes_nothing(scatter, on_ray, before_each_read, tmp_path):
    def die_once(name):
        if name.startswith("rank-2") and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), 9)

    write_ranks(ahead_ns=SECOND)
    here = horus_rules.check("run", settings=FEW)
    scatter(b="rank-[01]*", c="*")
    before_each_read(die_once)
    assert on_ray("run") == here
    assert Path("died").exists()


def test_damaged_files_are_named_with_their_node(local, scatter, on_ray):
    write_ranks()
    path = Path("run/rank-3.pt.trace.json")
    path.write_bytes(path.read_bytes()[:-2000])
    here = horus_rules.check("run", settings=FEW)
    scatter(b="rank-[01]*", c="*")
    assert on_ray("run") == here and here.partial == [str(path)]
    for content, cause in ((b"SQLite format 3\0" + b"x" * 200, ""), (b"", "the file is empty")):
        (local.nodes["c"].folder / path).write_bytes(content)
        with pytest.raises(HorusError, match=f"^c:{path}: {cause}"):
            on_ray("run")
    (local.nodes["b"].folder / "run/notes").write_text("Prose.")
    with pytest.raises(HorusError, match=r"^b:run/notes: this is not a trace"):
        on_ray("run/notes")
    with pytest.raises(HorusError, match=r"^a:run: no node"):
        on_ray("a:run")


@pytest.fixture
def doomed(local, before_each_read, tmp_path, request):
    """A node that dies in the middle of its first trace."""
    node = local.add(f"doomed-{request.node.name.split('_')[-1]}")
    folder, over = node.folder, threading.Event()

    def stall(name):
        if Path.cwd() == folder:
            (tmp_path / "stalled").touch()
            time.sleep(600)

    def kill():
        while not ((tmp_path / "stalled").exists() or over.wait(0.05)):
            pass
        node.kill()

    killer = threading.Thread(target=kill)
    killer.start()
    yield node, lambda: before_each_read(stall)
    over.set()
    killer.join()


def test_a_lost_node_is_done_without_on_a_disk_that_is_shared(doomed, on_ray):
    write_ranks()
    here = horus_rules.check("run", settings=FEW)
    doomed[1]()
    assert on_ray("run") == here
    assert Path("stalled").exists()
    assert on_ray("run") == here  # and there is nothing to warn of later


def test_a_lost_node_is_an_error_and_then_a_warning_if_files_were_its_own(
    doomed, scatter, on_ray, cli, local
):
    node, arm = doomed
    write_ranks()
    scatter(**{node.name: "rank-[23]*", "b": "*"})
    arm()
    with pytest.raises(HorusError, match=f"^run/rank-2.* could not be read. The node {node.name} left"):
        on_ray("run")
    rest = on_ray("run")
    assert (len(rest.devices), rest.lost_nodes) == (2, [node.name]) and node.name in rest.warnings[0]
    gate = ("check", "--ray", local.address, "--select", "rank_skew", "--fail-above", "99%")
    for words in (["run"], ["--fleet", "*:run"]):
        refused = cli(*gate, *words)
        assert refused.exit_code == 2 and "a node has left the cluster" in refused.stderr
    assert cli(*gate, "b:run").exit_code == 0


def write_fleet():
    write_on_machines(late_rank(), [Machine(Path("run/late")), Machine(Path("run/late"), ahead_ns=SECOND)])
    write_nsight(simulate(replace(SMALL, fault=Fault.LAUNCH_BOUND)), Path("run/eager"))
    write_log(simulate(replace(SMALL, fault=Fault.REQUEST_LIMIT)), Path("run/capped"))
    Path("run/broken.sqlite").touch()


def test_a_fleet_is_ranked_as_by_one_process(local, scatter, monkeypatch):
    write_fleet()
    Path("mine.horus").write_text('rule mine { area host title "Mine" when true bound 1% say "It fired." }\n')
    choices = [{"settings": FEW}, {"settings": Settings(select=["mine"]), "rules": "mine.horus"}]
    here = [horus_rules.check_fleet("run/*", **options) for options in choices]
    scatter(a="rank-[01]*", b="[er]*", c="*")
    for options, expected in zip(choices, here, strict=True):
        found = horus_rules.check_fleet("run/*", ray=local.address, **options)
        assert found.deployments == expected.deployments and len(found.deployments) == 3
        assert [each.error for each in found.unread] == [f"c:{expected.unread[0].error}"]

    monkeypatch.setattr("horus_rules.diagnose.pipeline.analyse", None)  # so nothing is judged here
    apart = horus_rules.check_fleet("*:run/late", ray=local.address, settings=FEW)
    assert {each.name: each.gpus for each in apart.deployments} == {"a:run/late": 2, "b:run/late": 2}


def test_a_deployment_that_wrote_nothing_is_unread_as_by_one_process(local, scatter, on_ray):
    write_log(late_rank(), Path("run/full/server.log"))
    scatter(b="*")
    for name, folder in (("a", "full"), ("b", "empty"), ("c", "empty")):
        (local.nodes[name].folder / "run" / folder).mkdir(parents=True)
    (local.nodes["c"].folder / "run/link").symlink_to("nowhere")
    found = horus_rules.check_fleet("run/*", ray=local.address, settings=FEW)
    assert [each.name for each in found.deployments] == ["run/full"]
    assert [each.name for each in found.unread] == ["run/empty", "run/link"]
    with pytest.raises(HorusError, match=r"^b:run/empty: the folder is empty"):
        on_ray("run/[ef]*")
    apart = horus_rules.check_fleet("*:run/full", ray=local.address, settings=FEW)
    assert [each.name for each in apart.unread] == ["a:run/full"]


def test_a_shared_disk_that_nodes_mount_at_different_places_is_read_once(local, on_ray, tmp_path):
    shutil.copytree(ROOT / "fixtures/captures/vllm", "run/shared")
    here = horus_rules.check("run/shared", settings=FEW)
    for name in "bc":
        shutil.copytree("run/shared", mount := tmp_path / f"mount-{name}", copy_function=os.link)
        (local.nodes[name].folder / "run").mkdir()
        (local.nodes[name].folder / "run/shared").symlink_to(mount)
    shutil.rmtree("run")
    assert on_ray("run/shared") == here
    assert len(horus_rules.check_fleet("*:run/shared", ray=local.address, settings=FEW).deployments) == 1


def test_a_copy_on_another_node_is_known_by_all_of_its_content(local, on_ray):
    shutil.copytree(ROOT / "fixtures/captures/vllm", "run")
    Path("run/stray").write_bytes(bytes(10**5))
    here = horus_rules.check("run", settings=FEW)
    for name in "bc":
        shutil.copytree("run", local.nodes[name].folder / "run", copy_function=shutil.copyfile)
    shutil.rmtree("run")
    assert on_ray("run") == here
    with (local.nodes["c"].folder / "run/stray").open("r+b") as file:
        file.seek(50_000)
        file.write(b"another")
    with connect(local.address) as cluster:
        assert len(files_of(cluster, find(cluster, [Path("run/stray")]))) == 2


def test_a_trace_takes_the_collections_of_its_own_node(local, scatter):
    write_trace(Path("run"))
    write_process(Path("run/own.jsonl"), "one", 1)
    write_process(Path("run/other.jsonl"), "two", 2)
    shutil.rmtree("run/.whole")
    scatter(b="other*", c="*")
    assert horus_rules.query("run", expression=COLLECTIONS, ray=local.address).value == 1


def test_a_baseline_is_found_on_the_nodes(local, scatter):
    write_nsight(simulate(SMALL), Path("run/before"))
    write_nsight(simulate(replace(SMALL, fault=Fault.LAUNCH_BOUND)), Path("run/after"))
    asked = {"baseline": "run/before", "expression": "run.window / baseline(run.window)"}
    here = horus_rules.query("run/after", **asked).value
    scatter(b="before", c="*")
    assert horus_rules.query("run/after", ray=local.address, **asked).value == here > 1


def test_a_notebook_here_settles_a_finding_by_flags_that_lie_on_a_node(scatter, on_ray):
    Path("run").mkdir()
    for kept in (ROOT / "fixtures/notebooks/version-1").iterdir():
        Path("run", kept.stem).write_bytes(gzip.decompress(kept.read_bytes()))
    notebook = shutil.move("run/horus-notebook.sqlite", ".")
    inputs = ("run/server.log", "run/flags.json")
    here = horus_rules.check(*inputs, settings=FEW, notebook=notebook)
    scatter(b="flags.json", c="*")
    assert on_ray(*inputs, notebook=notebook) == here
    assert [each.status for each in here.findings] == ["VERDICT"]


def test_a_worker_parses_on_a_pool_and_spills_as_for_a_large_trace(scatter, on_ray, monkeypatch, tmp_path):
    def part(*arguments):
        from horus_rules.graph import spill
        from horus_rules.ingest.readers import chrome_json
        from horus_rules.ingest.traces import _part

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(chrome_json, "CHUNK_BYTES", 4096)
            patch.setattr(spill, "LEAST_BYTES", 64)
            patch.setattr("horus_rules.workers.cores", lambda: 2)
            patch.setenv(spill.BUDGET_VARIABLE, "1KiB")
            read = _part(*arguments)
        (tmp_path / "used").write_text(json.dumps([len(psutil.Process().children()), len(spill._files)]))
        return read

    write_on_machines(simulate(replace(SMALL, fault=Fault.LAUNCH_BOUND)), [Machine(Path("run"))])
    here = horus_rules.check("run", settings=FEW)
    scatter(b="*")
    monkeypatch.setattr(traces, "_part", part)
    assert on_ray("run") == here
    assert all(json.loads(Path("used").read_text()))


def test_a_nodes_own_trouble_names_it(scatter, on_ray, before_each_read):
    def run_out(name):
        raise no_room("No space left on device")

    write_trace(Path("run"))
    scatter(b="*")
    before_each_read(run_out)
    with pytest.raises(HorusError, match=r"^b:run/\S+ could not be read. A run this large"):
        on_ray("run")


def test_the_command_joins_by_itself_and_prints_only_the_report(local, scatter):
    write_ranks(ahead_ns=SECOND)
    here = horus_rules.check("run", settings=FEW)
    scatter(b="*")
    words = ["check", "run", "--ray", local.address, "--format", "json", "--select", ",".join(FEW.select)]
    done = subprocess.run(
        [sys.executable, "-m", "horus_rules", *words], capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["findings"] == here.model_dump(mode="json")["findings"]
