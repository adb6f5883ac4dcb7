import json
import runpy
import subprocess

import pytest

from fixtures.real_engine import CPU_ENGINE, ENGINES
from horus_rules.resources import KERNELS

tiles = runpy.run_path(str(KERNELS / "_moe_tiles.py"))
Layer, write_tiles = tiles["Layer"], tiles["write_tiles"]

TILE = {"block_m": 16, "block_n": 64, "block_k": 128, "group_m": 1, "warps": 4, "stages": 3}
LOADED = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1}
LOADED |= {"num_warps": 4, "num_stages": 3}
DEVICE = "NVIDIA H200 NVL"


@pytest.mark.parametrize(
    ("engine", "name"),
    [
        ("vllm", "E=7,N=384,device_name=NVIDIA_H200,dtype=fp8_w8a8,block_shape=[128,128].json"),
        (
            "sglang",
            "configs/triton_3_8_0/E=7,N=384,device_name=NVIDIA_H200_NVL,"
            "dtype=fp8_w8a8,block_shape=[128, 128].json",
        ),
    ],
)
def test_the_name_and_the_keys(tmp_path, engine, name):
    write_tiles(tmp_path, engine, Layer(7, 384, DEVICE, "fp8", 128), "3.8.0", {8: TILE})
    assert json.loads((tmp_path / name).read_text()) == {"8": LOADED}


# Each engine's own look-up, told only that the GPU is there. It takes the weights' shapes.
LOOK_UPS = {
    "vllm": f"""
from vllm.model_executor.layers.fused_moe import fused_moe as module
from vllm.platforms import current_platform
current_platform.get_device_name = lambda index=0: {DEVICE!r}
def look_up(dtype, block, per_channel):
    return module.try_get_optimal_moe_config((7, 768, 512), (7, 512, 384), 2, dtype, 6, block)
""",
    "sglang": f"""
from unittest.mock import Mock
from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe_triton_config as module
module.get_device_name = lambda: {DEVICE!r}
module.get_exec = lambda: Mock(deterministic=Mock(enable_deterministic_inference=False))
def look_up(dtype, block, per_channel):
    shapes = (7, 768, 512), (7, 512, 384)
    return module.try_get_optimal_moe_config(*shapes, 2, dtype, 6, False, block, per_channel)
""",
}
KINDS = {
    ("bf16", 0, False): (None, None, False),
    ("fp32", 0, False): ("float32", None, False),
    ("fp8", 0, True): ("fp8_w8a8", None, True),
    ("fp8", 128, False): ("fp8_w8a8", [128, 128], False),
}


@pytest.mark.engine
@pytest.mark.parametrize("engine", LOOK_UPS)
def test_the_real_engine_loads_them(tmp_path, monkeypatch, engine):
    if not (python := ENGINES / engine / "venv/bin/python").exists():
        subprocess.run([CPU_ENGINE, "install", engine], check=True)
    for stages, kind in enumerate(KINDS, 11):
        table = {1: TILE, 8: TILE | {"stages": stages}}
        write_tiles(tmp_path, engine, Layer(7, 384, DEVICE, *kind), "3.8.0", table)
    monkeypatch.setenv(tiles["VARIABLES"][engine], str(tmp_path))
    script = (
        f"{LOOK_UPS[engine]}import json; print(json.dumps([look_up(*kind) for kind in {[*KINDS.values()]}]))"
    )
    found = subprocess.check_output([python, "-c", script], cwd=tmp_path).splitlines()[-1]
    assert json.loads(found) == [LOADED | {"num_stages": stages} for stages in range(11, 15)]
