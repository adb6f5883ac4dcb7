"""Samples this machine's GPUs through NVML: memory by process, clocks, throttling, power and topology."""

import time
from collections.abc import Callable, Collection
from itertools import permutations
from typing import Any

from horus_rules.ingest.facts import Link
from horus_rules.ingest.records.capture_nvml import Gpu, Machine, Process, Reading

_THROTTLES = {  # NVML's bits. It renamed their constants between releases, and kept the values.
    0x2: "applications_clocks",
    0x4: "sw_power_cap",
    0x8: "hw_slowdown",
    0x10: "sync_boost",
    0x20: "sw_thermal_slowdown",
    0x40: "hw_thermal_slowdown",
    0x80: "hw_power_brake_slowdown",
    0x100: "display_clocks",
}
_PCIE_PATHS = {0: "PIX", 10: "PIX", 20: "PXB", 30: "PHB", 40: "NODE", 50: "SYS"}


class NoNvmlError(Exception):
    """Says why there is nothing to sample."""


class Gpus:
    def __init__(self) -> None:
        try:
            import pynvml
        except ImportError:
            raise NoNvmlError("nvidia-ml-py is not installed; install horus-rules[nvml]") from None
        self._nvml = pynvml
        try:
            pynvml.nvmlInit()
            self._handles = [pynvml.nvmlDeviceGetHandleByIndex(i) for i in range(pynvml.nvmlDeviceGetCount())]
        except pynvml.NVMLError as error:
            raise NoNvmlError(f"NVML did not start ({error})") from None

    def close(self) -> None:
        self._ask(self._nvml.nvmlShutdown)

    def machine(self) -> Machine:
        nvml, ask = self._nvml, self._ask
        nvlinks = [self._nvlinks(handle) for handle in self._handles]
        return Machine(
            driver=ask(nvml.nvmlSystemGetDriverVersion),
            gpus=[
                Gpu(
                    gpu=gpu,
                    name=self._name(handle),
                    max_sm_clock_mhz=ask(nvml.nvmlDeviceGetMaxClockInfo, handle, nvml.NVML_CLOCK_SM),
                    power_limit_watts=_watts(ask(nvml.nvmlDeviceGetEnforcedPowerLimit, handle)),
                )
                for gpu, handle in enumerate(self._handles)
            ],
            links=[
                Link(gpu, peer, kind)
                for gpu, peer in permutations(range(len(self._handles)), 2)
                if (kind := self._link(gpu, peer, nvlinks))
            ],
        )

    def sample(self, ours: Collection[int]) -> list[Reading]:
        return [self._sample(gpu, handle, ours) for gpu, handle in enumerate(self._handles)]

    def _sample(self, gpu: int, handle: object, ours: Collection[int]) -> Reading:
        nvml, ask = self._nvml, self._ask
        # Under MIG it would be the memory of every slice, and a server can use only its own.
        memory = None if self._is_sliced(handle) else ask(nvml.nvmlDeviceGetMemoryInfo, handle)
        busy = ask(nvml.nvmlDeviceGetUtilizationRates, handle)
        reasons = ask(nvml.nvmlDeviceGetCurrentClocksEventReasons, handle)
        if reasons is None:  # older drivers know it only by this name
            reasons = ask(nvml.nvmlDeviceGetCurrentClocksThrottleReasons, handle)
        return Reading(
            time=time.time_ns(),
            gpu=gpu,
            utilisation=busy and busy.gpu / 100,
            bandwidth_used=busy and busy.memory / 100,
            memory_total=memory and memory.total,
            memory_used=memory and memory.used,
            memory_free=memory and memory.free,
            sm_clock_mhz=ask(nvml.nvmlDeviceGetClockInfo, handle, nvml.NVML_CLOCK_SM),
            power_watts=_watts(ask(nvml.nvmlDeviceGetPowerUsage, handle)),
            throttled_by=None if reasons is None else [n for bit, n in _THROTTLES.items() if reasons & bit],
            processes=[
                Process(process.pid, process.usedGpuMemory, process.pid in ours)
                for process in ask(nvml.nvmlDeviceGetComputeRunningProcesses, handle) or ()
            ],
        )

    def _name(self, handle: object) -> str | None:
        """A slice is named as one, so that it is not given the whole GPU's peaks."""
        name: str | None = self._ask(self._nvml.nvmlDeviceGetName, handle)
        return f"{name} MIG slice" if name and self._is_sliced(handle) else name

    def _is_sliced(self, handle: object) -> bool:
        modes = self._ask(self._nvml.nvmlDeviceGetMigMode, handle)  # now, and after the next reset
        return bool(modes and modes[0] == self._nvml.NVML_DEVICE_MIG_ENABLE)

    def _nvlinks(self, handle: object) -> list[object]:
        """What each live link leads to: a switch, or a PCI address."""
        nvml, ask = self._nvml, self._ask
        return [
            "switch"
            if ask(nvml.nvmlDeviceGetNvLinkRemoteDeviceType, handle, link)
            == nvml.NVML_NVLINK_DEVICE_TYPE_SWITCH
            else _slot(ask(nvml.nvmlDeviceGetNvLinkRemotePciInfo, handle, link))
            for link in range(nvml.NVML_NVLINK_MAX_LINKS)
            if ask(nvml.nvmlDeviceGetNvLinkState, handle, link)
        ]

    def _link(self, gpu: int, peer: int, nvlinks: list[list[object]]) -> str | None:
        nvml, here, there = self._nvml, self._handles[gpu], self._handles[peer]
        slot = _slot(self._ask(nvml.nvmlDeviceGetPciInfo, there))
        direct = nvlinks[gpu].count(slot) if slot else 0
        if lanes := direct + min(nvlinks[gpu].count("switch"), nvlinks[peer].count("switch")):
            return f"NV{lanes}"
        return _PCIE_PATHS.get(self._ask(nvml.nvmlDeviceGetTopologyCommonAncestor, here, there))

    def _ask(self, call: Callable[..., Any], *arguments: object) -> Any:
        """Most readings are unsupported on some GPU or driver."""
        try:
            return call(*arguments)
        except self._nvml.NVMLError:
            return None


def _watts(milliwatts: int | None) -> float | None:
    return None if milliwatts is None else milliwatts / 1000


def _slot(pci: Any) -> tuple[int, int, int] | None:
    return (pci.domain, pci.bus, pci.device) if pci else None
