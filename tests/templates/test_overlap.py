"""Two processes on loopback: over gloo, and over NCCL as well where there are two GPUs."""

import json
import os
import subprocess
import sys

import pytest

from .harness import ROOT


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, "-m", "tests.templates.two_ranks"]
    processes = [subprocess.Popen([*command, rank, folder], cwd=ROOT, env=environment) for rank in "01"]
    try:
        assert [process.wait(240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in "01"]


@pytest.mark.parametrize("trial", ["overlap_gemm_allreduce", "overlap_moe_dispatch", "lopsided"])
def test_both_ranks_get_the_right_results(ranks, trial):
    for outcomes in ranks:
        assert outcomes[trial] == "right", outcomes[trial]


def test_a_chunk_is_in_flight_while_the_next_is_multiplied(ranks):
    assert ranks[0]["gemm order"] == "compute 0, send 0, compute 1, send 1, wait 0, wait 1"


def test_b_is_dispatched_during_a_and_a_returns_during_b(ranks):
    dispatch_a, dispatch_b, return_a, return_b = range(4)
    assert ranks[0]["moe order"] == (
        f"send {dispatch_a}, send {dispatch_b}, wait {dispatch_a}, compute 0, send {return_a}, "
        f"wait {dispatch_b}, compute 1, send {return_b}, wait {return_a}, wait {return_b}"
    )
