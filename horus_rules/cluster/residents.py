"""An object that lives in a worker of one node, for work that is followed while it runs."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import psutil

from horus_rules.cluster.jobs import Job, Node, NodeLostError, WorkerLostError

Object = TypeVar("Object")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_SET_BY_RAY = ("OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES")


class Resident(Generic[Object]):
    """It ends with the program that made it, and has the variables with which Ray was started there."""

    def __init__(self, node: Node, make: Callable[[], Object]) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self.node = node
        here = NodeAffinitySchedulingStrategy(node.id, soft=False)
        self._actor: Any = ray.remote(_Host).options(num_cpus=0, scheduling_strategy=here).remote(make)

    def call(
        self,
        method: Callable[Concatenate[Object, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        """Raises what the method raised, `WorkerLostError` or `NodeLostError`."""
        import ray
        from ray import exceptions

        try:
            return Job[Result](self.node, self._actor.call.remote(method, arguments, options)).result()
        except (exceptions.RayActorError, exceptions.ActorUnschedulableError):
            alive = any(node["NodeID"] == self.node.id and node["Alive"] for node in ray.nodes())
            raise (WorkerLostError if alive else NodeLostError)(self.node) from None

    def end(self) -> None:
        import ray

        ray.kill(self._actor)


class _Host:
    def __init__(self, make: Callable[[], object]) -> None:
        self._object = make()

    def call(
        self, method: Callable[..., object], arguments: tuple[object], options: dict[str, object]
    ) -> object:
        _undo_rays_variables()
        return method(self._object, *arguments, **options)


def _undo_rays_variables() -> None:
    """It gives a worker that reserves nothing one thread, which a server started from there would inherit."""
    with suppress(psutil.Error, KeyError):
        original = psutil.Process(int(os.environ["RAY_RAYLET_PID"])).environ()
        for name in _SET_BY_RAY:
            if name in original:
                os.environ[name] = original[name]
            else:
                os.environ.pop(name, None)
