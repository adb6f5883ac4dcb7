"""Writes tiles as the file that vLLM or SGLang loads for its own Triton MoE kernel. Standard library only.

Those kernels have the same six settings as `moe_gemm.Config`. One file serves both of a layer's multiplies.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Engine = Literal["vllm", "sglang"]

VARIABLES = {"vllm": "VLLM_TUNED_CONFIG_FOLDER", "sglang": "SGLANG_MOE_CONFIG_DIR"}
KEYS = {
    "block_m": "BLOCK_SIZE_M",
    "block_n": "BLOCK_SIZE_N",
    "block_k": "BLOCK_SIZE_K",
    "group_m": "GROUP_SIZE_M",
    "warps": "num_warps",
    "stages": "num_stages",
}
_DTYPES = {"bf16": "", "fp16": "", "fp32": ",dtype=float32", "fp8": ",dtype=fp8_w8a8"}


@dataclass(frozen=True)
class Layer:
    """What the engines choose a file by."""

    experts: int  # on one GPU
    inner: int  # the intermediate size on one GPU: the down projection's k, and half the up projection's n
    device: str  # as torch.cuda.get_device_name gives it
    dtype: str = "bf16"
    group: int = 0
    per_channel: bool = False  # fp8 with a scale for each row of weights, which only SGLang tells apart


def tile_path(engine: Engine, layer: Layer, triton_version: str) -> Path:
    """Where the engine looks, from the folder that its variable names."""
    stem = f"E={layer.experts},N={layer.inner},device_name="
    blocks = f",block_shape={[layer.group] * 2}" if layer.group else ""
    if engine == "vllm":
        device = re.sub(r"[\s/]+", "_", layer.device)
        device = "NVIDIA_H200" if "H200" in device.split("_") else device
        return Path(f"{stem}{device}{_DTYPES[layer.dtype]}{blocks.replace(' ', '')}.json")
    channels = ",per_channel_quant=True" if layer.per_channel else ""
    name = f"{stem}{layer.device.replace(' ', '_')}{_DTYPES[layer.dtype]}{blocks}{channels}.json"
    return Path("configs", f"triton_{triton_version.replace('.', '_')}", name)


def write_tiles(
    folder: Path, engine: Engine, layer: Layer, triton_version: str, tiles: Mapping[int, Mapping[str, int]]
) -> Path:
    """`tiles` has a configuration's fields for each count of tokens. An engine takes the nearest count."""
    if not tiles:
        raise ValueError("There are no tiles to write, and an engine would ignore an empty file.")
    path = folder / tile_path(engine, layer, triton_version)
    table = {tokens: {key: tiles[tokens][field] for field, key in KEYS.items()} for tokens in sorted(tiles)}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(table, indent=4) + "\n", encoding="utf-8")
    return path
