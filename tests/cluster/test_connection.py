import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from fixtures.ray_cluster import title_of
from horus_rules.cluster import ClusterError, NodeLostError, WorkerLostError, connect, connection
from horus_rules.errors import InputError

pytestmark = pytest.mark.cluster


def die_once():
    if not Path("died").exists():
        Path("died").touch()
        os.kill(os.getpid(), 9)
    return "again"


def refuse():
    raise InputError(Path("x"), "bad", "Mend it.")


def test_a_function_runs_on_the_node_that_is_asked_and_only_loopback_is_used(local):
    with connect(local.address) as cluster:
        nodes = cluster.nodes()
        folders = {node.name: cluster.start(node, os.getcwd).result() for node in nodes}
        assert folders == {name: str(local.nodes[name].folder) for name in "abc"}
        with pytest.raises(InputError, match=r"^x: bad\. Mend it\.$"):
            cluster.start(nodes[0], refuse).result()

        processes = [psutil.Process(), *(each for node in local.nodes.values() for each in node.processes())]
        sockets = [each for process in processes if process.is_running() for each in sockets_of(process)]
        assert sum(each.status == psutil.CONN_LISTEN for each in sockets) > len(nodes)
        ends = {end.ip.removeprefix("::ffff:") for each in sockets for end in (each.laddr, each.raddr) if end}
        assert ends <= {"127.0.0.1", "::1"}
        assert not any("dashboard.py" in title_of(each) for each in local.nodes["a"].processes())


def sockets_of(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []


def test_a_dead_worker_is_replaced_and_a_dead_node_is_named(local):
    doomed = local.add("doomed")
    with connect(local.address) as cluster:
        node = next(node for node in cluster.nodes() if node.name == "doomed")
        assert cluster.start(node, die_once).result() == "again"
        with pytest.raises(WorkerLostError, match="on doomed died"):
            cluster.start(node, os._exit, 1, retries=0).result()
        job = cluster.start(node, time.sleep, 60)
        assert cluster.finished([job], timeout=0.5) == []
        doomed.kill()
        assert cluster.finished([job]) == [job]
        with pytest.raises(NodeLostError, match="doomed left"):
            job.result()
        assert [node.name for node in cluster.nodes()] == ["a", "b", "c"]


def test_nodes_with_another_release_or_none_are_refused_by_name(local, tmp_path):
    starts = {"bare": "import sys; sys.modules['horus_rules'] = None", "older": "import horus_rules"}
    (tmp_path / "older" / "horus_rules").mkdir(parents=True)
    (tmp_path / "older" / "horus_rules" / "__init__.py").touch()
    (tmp_path / "bare").mkdir()
    added = []
    try:
        for name, start in starts.items():
            (tmp_path / name / "sitecustomize.py").write_text(start)
            path = f"{tmp_path / name}:{Path(__file__).parents[2]}"
            added.append(local.add(name, environment={"PYTHONPATH": path}))
        refusal = r"but bare has none; older has \S+ \(source \w+\)\. Install"
        with pytest.raises(ClusterError, match=refusal), connect(local.address):
            pass
    finally:
        for node in added:
            local.remove(node.name)


@pytest.mark.parametrize("rules", ["rules", "horus_rules/rules"])
def test_a_release_is_known_by_its_rules_too_in_a_checkout_or_installed(tmp_path, monkeypatch, rules):
    for folder in (rules, "horus_rules"):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    spec = SimpleNamespace(origin=tmp_path / "horus_rules/__init__.py")
    monkeypatch.setattr(connection.util, "find_spec", lambda name: spec)
    releases = []
    for text in ("one", "another"):
        (tmp_path / rules / "a.horus").write_text(text)
        releases.append(connection._release_finder()())
    assert releases[0] != releases[1]


@pytest.mark.parametrize("address", ["local", "", "ray://127.0.0.1:10001", "127.0.0.1", "127.0.0.1:99999"])
def test_what_is_no_address_is_refused(address):
    with pytest.raises(ClusterError, match="is not the address of a Ray cluster"), connect(address):
        pass


def test_a_closed_port_and_a_silent_one_are_given_up_on(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "any")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(ClusterError, match="Nothing answers"), connect(address):
            pass
        ours.listen()
        program = f"from horus_rules.cluster import connect; connect('{address}', 1).__enter__()"
        ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert f"Could not join a Ray cluster at {address} in 1 s" in ended.stderr
