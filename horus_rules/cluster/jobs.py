"""A cluster's nodes, and calls that run on one of them and nowhere else."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from horus_rules.errors import HorusError

Result = TypeVar("Result")


class ClusterError(HorusError):
    """The cluster cannot be reached, or cannot do the work."""


@dataclass(frozen=True)
class Node:
    id: str
    name: str  # for people: Ray's name for it, which is its address unless it was given one
    cpus: int
    gpus: int


class NodeLostError(ClusterError):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.node = node

    def __str__(self) -> str:
        return f"The node {self.node.name} left the cluster. Bring it back, and run again."


class WorkerLostError(ClusterError):
    """The process died on every try, though its node lives."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.node = node

    def __str__(self) -> str:
        return f"A Ray worker on {self.node.name} died at its work. See whether the node ran out of memory."


@dataclass(frozen=True, eq=False)
class Job(Generic[Result]):
    node: Node
    reference: Any  # Ray's

    def result(self, timeout: float | None = None) -> Result:
        """Waits for it. Raises what the function raised, a `ClusterError`, or `TimeoutError`."""
        import ray
        from ray import exceptions

        try:
            result: Result = ray.get(self.reference, timeout=timeout)
        except exceptions.RayTaskError as error:
            if isinstance(error.cause, HorusError):
                raise error.cause from None
            raise
        except (exceptions.NodeDiedError, exceptions.TaskUnschedulableError, exceptions.ObjectLostError):
            raise NodeLostError(self.node) from None
        except (exceptions.WorkerCrashedError, exceptions.OutOfMemoryError):
            alive = any(node["NodeID"] == self.node.id and node["Alive"] for node in ray.nodes())
            raise (WorkerLostError if alive else NodeLostError)(self.node) from None
        return result

    def cancel(self) -> None:
        """Raises KeyboardInterrupt inside the function, so that it can clean up."""
        import ray

        ray.cancel(self.reference)


class Cluster:
    def __init__(self) -> None:
        import ray

        self._call = ray.remote(_by_value())

    def nodes(self) -> list[Node]:
        """Those alive now, by name."""
        import ray

        alive = [node for node in ray.nodes() if node["Alive"]]
        names = Counter(node["NodeName"] for node in alive)
        nodes = [
            Node(
                node["NodeID"],
                node["NodeName"] + (f"-{node['NodeID'][:6]}" if names[node["NodeName"]] > 1 else ""),
                int(node["Resources"].get("CPU", 0)),
                int(node["Resources"].get("GPU", 0)),
            )
            for node in alive
        ]
        return sorted(nodes, key=lambda node: node.name)

    def lost(self) -> list[str]:
        """The names of the nodes that have left, and not come back."""
        import ray

        nodes = ray.nodes()
        return sorted(
            {each["NodeName"] for each in nodes} - {each["NodeName"] for each in nodes if each["Alive"]}
        )

    def start(
        self, node: Node, function: Callable[..., Result], *arguments: object, retries: int = 3, gpus: int = 0
    ) -> Job[Result]:
        """Starts `function(*arguments)` on the node, and up to `retries` times more if its worker dies.

        It reserves no CPU, since a serving cluster may have none free. The caller limits how many run.
        """
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        call = self._call.options(
            num_cpus=0,
            num_gpus=gpus,
            max_retries=retries,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False),
        )
        return Job(node, call.remote(function, arguments))

    def finished(self, jobs: Iterable[Job[Result]], timeout: float | None = None) -> list[Job[Result]]:
        """Waits until one has ended, well or badly, and gives it. None is given if the time runs out."""
        import ray

        by_reference = {job.reference: job for job in jobs}
        ready, _ = ray.wait(list(by_reference), timeout=timeout, fetch_local=False)
        return [by_reference[reference] for reference in ready]


def _by_value() -> Callable[..., Any]:
    """A nested function travels as code, so a node that lacks this package can still say so."""

    def call(function: Callable[..., object], arguments: tuple[object, ...]) -> object:
        return function(*arguments)

    return call
