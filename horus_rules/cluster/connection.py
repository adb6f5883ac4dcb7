"""Joins a Ray cluster that is already running, and makes sure that every node runs this very code."""

import hashlib
import logging
import re
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from importlib import metadata, util
from pathlib import Path
from time import monotonic

from horus_rules.cluster.jobs import Cluster, ClusterError

_HOST_AND_PORT = re.compile(r"\[?(?P<host>[\w.:-]+?)\]?:(?P<port>\d{1,5})")
_HOW = "Give the HOST:PORT that `ray start --head` printed, or `auto`, on one of the cluster's machines."


@contextmanager
def connect(address: str, timeout: float = 60) -> Iterator[Cluster]:
    """In a program that has already joined a cluster, that one is used, and stays joined."""
    try:
        import ray
    except ImportError:
        raise ClusterError("--ray needs Ray. Install it: pip install 'horus-rules[ray]'") from None

    deadline = monotonic() + timeout
    ours = not ray.is_initialized()
    if ours:
        _knock(address, timeout)
        _join(address, timeout)
    try:
        cluster = Cluster()
        _check_releases(cluster, deadline)
        yield cluster
    finally:
        if ours:
            ray.shutdown()


def _knock(address: str, timeout: float) -> None:
    """Ray would try a closed port for minutes, and would start a cluster of its own for `local`."""
    if address == "auto":
        return
    parts = _HOST_AND_PORT.fullmatch(address)
    if not parts or int(parts["port"]) > 65535:
        raise ClusterError(f"`{address}` is not the address of a Ray cluster. {_HOW}")
    try:
        socket.create_connection((parts["host"], int(parts["port"])), timeout).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ClusterError(f"Nothing answers at {address}: {cause}. {_HOW}") from None


def _join(address: str, timeout: float) -> None:
    import ray
    from ray._private import ray_constants

    # Otherwise Ray swaps a loopback address for this machine's own, which it finds by a socket to 8.8.8.8.
    ray_constants.ENABLE_RAY_CLUSTER = False
    # Under `uv run` it would upload the working folder, and have each node download our dependencies.
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    # It would tell of each dead worker on standard output, in the middle of our JSON.
    ray._private.worker._worker_logs_enabled = False
    joined: Future[object] = Future()

    def join() -> None:
        try:
            joined.set_result(ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL))
        except Exception as error:
            joined.set_exception(error)

    # On a thread, because `init` has no time limit, and on the main one it replaces the handler of SIGTERM.
    threading.Thread(target=join, daemon=True).start()
    try:
        joined.result(timeout)
    except TimeoutError:
        raise ClusterError(f"Could not join a Ray cluster at {address} in {timeout:g} s. {_HOW}") from None
    except Exception as error:
        raise ClusterError(f"Could not join a Ray cluster at {address}: {error}\n{_HOW}") from None


def _check_releases(cluster: Cluster, deadline: float) -> None:
    release = _release_finder()
    jobs = [cluster.start(node, release) for node in cluster.nodes()]
    ours = release()
    unlike = []
    for job in jobs:
        try:
            theirs = job.result(max(deadline - monotonic(), 1))
        except TimeoutError:
            raise ClusterError(
                f"The node {job.node.name} started no worker in time. See `ray status`."
            ) from None
        if theirs != ours:
            unlike.append(f"{job.node.name} has {theirs or 'none'}")
    if unlike:
        raise ClusterError(
            f"Every node needs the horus-rules that runs here, {ours}, but {'; '.join(unlike)}. "
            "Install it into the Python that runs Ray there."
        )


def _release_finder() -> Callable[[], str | None]:
    """A nested function travels as code, so it runs on a node that has another release or none."""

    def release() -> str | None:
        spec = util.find_spec("horus_rules")
        if spec is None or spec.origin is None:
            return None
        package, digest = Path(spec.origin).parent, hashlib.sha256()
        for path in sorted(package.rglob("*.py")):
            if path.relative_to(package).parts[0] != "kernels":  # which a checkout has elsewhere
                digest.update(path.read_bytes())
        rules = package / "rules" if (package / "rules").is_dir() else package.parent / "rules"
        for path in sorted([*rules.rglob("*.horus"), *rules.rglob("*.toml")]):
            digest.update(path.read_bytes())
        version = next((found.version for found in metadata.distributions(name="horus-rules")), "a checkout")
        return f"{version} (source {digest.hexdigest()[:8]})"  # two commits may share a version

    return release
