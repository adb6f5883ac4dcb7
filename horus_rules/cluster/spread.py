"""Runs many calls, each on one of the nodes that can do it, and brings their results back compressed."""

import pickle
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from horus_rules.cluster.jobs import Cluster, Job, Node, NodeLostError
from horus_rules.errors import HorusError

Result = TypeVar("Result")

_MOST_AT_ONCE = 4  # on one node, which may be serving


@dataclass(frozen=True)
class Call(Generic[Result]):
    nodes: Sequence[Node]  # any one of them will do
    work: Callable[[], Result]


def spread(cluster: Cluster, calls: Sequence[Call[Result]]) -> Generator[Result | HorusError, None, None]:
    """Each call's outcome, in their order. A lost node's calls go to another, if there is one."""
    schedule = _Schedule(cluster, calls)
    try:
        for number in range(len(calls)):
            while number not in schedule.ended:
                schedule.start_more()
                schedule.collect_one()
            outcome = schedule.ended.pop(number)
            yield outcome if isinstance(outcome, HorusError) else unpacked(outcome)
    finally:
        for job in schedule.running:
            job.cancel()


class _Schedule:
    """Calls are known by their numbers. One waits in the queue of every node that can do it."""

    def __init__(self, cluster: Cluster, calls: Sequence[Call[Any]]) -> None:
        self._cluster, self._calls = cluster, calls
        self._waiting = set(range(len(calls)))
        self._queues: defaultdict[Node, deque[int]] = defaultdict(deque)
        for number in sorted(self._waiting, key=lambda number: len(calls[number].nodes)):
            for node in calls[number].nodes:
                self._queues[node].append(number)
        self.running: dict[Job[bytes], int] = {}
        self.ended: dict[int, bytes | HorusError] = {}

    def start_more(self) -> None:
        """Every node gets one before any gets a second."""
        busy = Counter(job.node for job in self.running)
        for level in range(_MOST_AT_ONCE):
            for node, queue in self._queues.items():
                while queue and queue[0] not in self._waiting:
                    queue.popleft()
                if queue and busy[node] <= level < max(node.cpus, 1):
                    self._waiting.remove(number := queue.popleft())
                    self.running[self._cluster.start(node, _packed_result, self._calls[number].work)] = number

    def collect_one(self) -> None:
        (job,) = self._cluster.finished(self.running)
        number = self.running.pop(job)
        try:
            self.ended[number] = job.result()
        except NodeLostError as error:
            self._waiting.add(number)
            self._do_without(job.node, number, error)
        except HorusError as error:
            self.ended[number] = error

    def _do_without(self, lost: Node, interrupted: int, error: NodeLostError) -> None:
        for number in sorted({interrupted, *self._queues.pop(lost, ())} & self._waiting):
            others = [self._queues[node] for node in self._calls[number].nodes if node in self._queues]
            for queue in others:
                queue.append(number)
            if not others:
                self._waiting.remove(number)
                self.ended[number] = error


def _packed_result(work: Callable[[], object]) -> bytes:
    return packed(work())


def packed(result: object) -> bytes:
    """Columns of times and ids shrink severalfold. Ray would also hand them over read-only."""
    import pyarrow as pa

    content = pa.BufferOutputStream()
    with pa.CompressedOutputStream(content, "zstd") as stream:
        pickle.dump(result, stream)
    return bytes(content.getvalue())


def unpacked(content: bytes) -> Any:
    import pyarrow as pa

    with pa.CompressedInputStream(pa.BufferReader(content), "zstd") as stream:
        return pickle.loads(stream.read())
