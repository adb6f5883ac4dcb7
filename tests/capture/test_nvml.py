import inspect
import sys
from types import SimpleNamespace

import msgspec
import pytest

from horus_rules.graph.hardware import Catalogue
from horus_rules.ingest.facts import Link
from horus_rules.ingest.records import capture_nvml
from horus_rules.lab.capture.nvml import Gpus, NoNvmlError

real = pytest.importorskip("pynvml")
GIB = 2**30
# The server has GPUs 1 and 2, and shares GPU 1. GPU 0 is someone else's.
PROCESSES = {0: {50: 9 * GIB}, 1: {51: 2 * GIB, 101: 70 * GIB}, 2: {102: 71 * GIB}}


def unsupported(*_):
    raise real.NVMLError(real.NVML_ERROR_NOT_SUPPORTED)


def pci(gpu):
    return real.nvmlPciInfo_t(domain=0, bus=16 + gpu, device=0)


def memory(gpu):
    used = sum(PROCESSES[gpu].values()) + GIB
    return real.c_nvmlMemory_t(total=80 * GIB, used=used, free=80 * GIB - used)


def processes(gpu):
    return [real.c_nvmlProcessInfo_t(pid=pid, usedGpuMemory=size) for pid, size in PROCESSES[gpu].items()]


CALLS = {
    "nvmlInit": lambda: None,
    "nvmlSystemGetDriverVersion": lambda: "580.1",
    "nvmlDeviceGetCount": lambda: 3,
    "nvmlDeviceGetHandleByIndex": lambda index: index,
    "nvmlDeviceGetName": lambda gpu: "A GPU",
    "nvmlDeviceGetMaxClockInfo": lambda gpu, clock: {real.NVML_CLOCK_SM: 1980}[clock],
    "nvmlDeviceGetClockInfo": lambda gpu, clock: {real.NVML_CLOCK_SM: 1400}[clock],
    "nvmlDeviceGetEnforcedPowerLimit": lambda gpu: 700_000,
    "nvmlDeviceGetPowerUsage": lambda gpu: 690_500,
    "nvmlDeviceGetMemoryInfo": memory,
    "nvmlDeviceGetMigMode": unsupported,
    "nvmlDeviceGetUtilizationRates": lambda gpu: real.c_nvmlUtilization_t(gpu=90, memory=40),
    "nvmlDeviceGetCurrentClocksEventReasons": unsupported,
    "nvmlDeviceGetCurrentClocksThrottleReasons": lambda gpu: (
        real.nvmlClocksEventReasonSwPowerCap
        | real.nvmlClocksEventReasonHwThermalSlowdown
        | real.nvmlClocksEventReasonGpuIdle
    ),
    "nvmlDeviceGetComputeRunningProcesses": processes,
    "nvmlDeviceGetPciInfo": pci,
    "nvmlDeviceGetNvLinkState": lambda gpu, link: 1 if gpu and link < 4 else unsupported(),
    "nvmlDeviceGetNvLinkRemoteDeviceType": lambda gpu, link: real.NVML_NVLINK_DEVICE_TYPE_GPU,
    "nvmlDeviceGetNvLinkRemotePciInfo": lambda gpu, link: pci(3 - gpu),
    "nvmlDeviceGetTopologyCommonAncestor": lambda gpu, peer: real.NVML_TOPOLOGY_SYSTEM,
}


@pytest.fixture
def gpus(monkeypatch):
    """A stand-in with the real module's constants and structures, which takes only calls that it would."""

    def checked(name):
        def call(*arguments):
            inspect.signature(getattr(real, name)).bind(*arguments)
            return CALLS[name](*arguments)

        return call

    def stand_in(**changes):
        constants = {name: getattr(real, name) for name in dir(real) if name.startswith("NVML")}
        module = SimpleNamespace(**constants | {name: checked(name) for name in CALLS} | changes)
        monkeypatch.setitem(sys.modules, "pynvml", module)
        return Gpus()

    return stand_in


def read(tmp_path, gpus, ours, **machine):
    rows = [msgspec.structs.replace(gpus.machine(), **machine), *gpus.sample(ours)]
    (tmp_path / "nvml.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(rows))
    return capture_nvml.read(tmp_path / "nvml.jsonl")[0]


def owners(facts, rank):
    return {use.owner: use.bytes / GIB for use in facts.memory if use.rank == rank}


def test_only_the_servers_gpus_are_read_and_their_memory_is_split_by_owner(tmp_path, gpus):
    facts = read(tmp_path, gpus(), {101, 102})

    assert owners(facts, 0) == {"unattributed": 70, "other_processes": 2, "unused": 7}
    assert owners(facts, 1) == {"unattributed": 71, "other_processes": 0, "unused": 8}
    assert facts.links == [Link(0, 1, "NV4"), Link(1, 0, "NV4")]
    first, _ = facts.gpu_samples
    assert (first.utilisation, first.bandwidth_used, first.power_watts) == (0.9, 0.4, 690.5)
    assert (first.sm_clock_mhz, first.max_sm_clock_mhz) == (1400, 1980)
    assert first.throttled_by == "sw_power_cap,hw_thermal_slowdown"


def test_ranks_follow_the_order_of_the_visible_devices(tmp_path, gpus):
    assert owners(read(tmp_path, gpus(), {101, 102}, order=[2, 1]), 0)["unattributed"] == 71


def test_links_through_a_switch_and_over_pcie(gpus):
    switched = gpus(nvmlDeviceGetNvLinkRemoteDeviceType=lambda *_: real.NVML_NVLINK_DEVICE_TYPE_SWITCH)
    assert {Link(1, 2, "NV4"), Link(0, 1, "SYS")} <= set(switched.machine().links)


def test_in_a_container_the_server_is_what_came_with_its_start(tmp_path, gpus):
    facts = read(tmp_path, gpus(), {7}, earlier_pids=[50, 51], server_gpus=2)
    assert owners(facts, 0) == {"unattributed": 70, "other_processes": 2, "unused": 7}


def test_nothing_is_claimed_when_the_server_cannot_be_told_from_others(tmp_path, gpus):
    facts = read(tmp_path, gpus(), {7}, earlier_pids=[], server_gpus=2, server_is_here=True)
    assert (facts.memory, facts.gpu_samples) == ([], [])
    assert "which GPUs" in facts.warnings[0]


def test_hidden_processes_leave_only_what_is_unused(tmp_path, gpus):
    hidden = gpus(nvmlDeviceGetComputeRunningProcesses=unsupported)
    assert owners(read(tmp_path, hidden, {7}, server_gpus=3, server_is_here=True), 2) == {"unused": 8}


@pytest.mark.parametrize(("modes", "is_whole"), [([1, 1], False), ([0, 1], True)])
def test_a_mig_slice_has_neither_the_whole_gpus_free_memory_nor_its_peaks(tmp_path, gpus, modes, is_whole):
    a100 = gpus(nvmlDeviceGetMigMode=lambda _: modes, nvmlDeviceGetName=lambda _: "NVIDIA A100-SXM4-80GB")
    facts = read(tmp_path, a100, {101})
    assert owners(facts, 0).get("unused") == (7 if is_whole else None)
    assert (Catalogue().find(facts.gpu_name) is not None) == is_whole


def test_no_driver_is_a_reason_and_not_a_crash(gpus):
    with pytest.raises(NoNvmlError, match="did not start"):
        gpus(nvmlInit=unsupported)
