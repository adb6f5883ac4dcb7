"""The plain data that the harness deals in."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any

Shape = dict[str, Any]
Config = dict[str, int]


class Fault(Exception):
    """A kernel, or the process that held it, went wrong. `reason` is one word of docs/kernels.md."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail


class Unavailable(Exception):
    """A worker cannot start, or the judge failed. No kernel is to blame."""


@dataclass(frozen=True)
class Machine:
    gpu: str | None
    arch: int | None
    gpus: int
    torch: str
    triton: str
    engines: list[str]


@dataclass(frozen=True)
class Peaks:
    """Published ceilings of one GPU."""

    bytes_per_ns: float
    flops_per_ns: Mapping[str, float]  # by type; one that is absent counts as bf16

    def least_ns(self, cost: Mapping[str, Any]) -> float:
        rate = self.flops_per_ns.get(cost["dtype"], self.flops_per_ns["bf16"])
        return float(max(cost["bytes"] / self.bytes_per_ns, cost["flops"] / rate))


@dataclass(frozen=True)
class Timing:
    """One call's time in each of several pairs of samples."""

    baseline: str
    kernel_samples: list[float]
    baseline_samples: list[float]

    @property
    def kernel_ns(self) -> float:
        return median(self.kernel_samples)

    @property
    def baseline_ns(self) -> float:
        return median(self.baseline_samples)

    @property
    def speed_up(self) -> float:
        return self.baseline_ns / self.kernel_ns

    def roofline_share(self, least_ns: float | None) -> float | None:
        """Raises a `Fault` for a time that the GPU cannot reach."""
        if least_ns is None:
            return None
        if least_ns > self.kernel_ns:
            detail = (
                f"it took {self.kernel_ns:,.0f} ns, and the GPU's peaks allow no less than {least_ns:,.0f}"
            )
            raise Fault("above_roofline", detail)
        return least_ns / self.kernel_ns


def spelled(values: Mapping[str, Any]) -> str:
    """A shape or a configuration, as `--shape` takes it."""
    return " ".join(f"{name}={str(value).lower()}" for name, value in values.items())
