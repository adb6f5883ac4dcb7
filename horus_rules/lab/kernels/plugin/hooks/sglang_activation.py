"""Joins SGLang's SiluAndMul to the quantising that the next layer does."""

from typing import Any

import torch

from ..quantising import fused, join, watch
from ..table import TABLE, passed_on

_SIZES = {(entry["shape"]["rows"], 2 * entry["shape"]["width"]) for entry in TABLE["entries"]}


def attach() -> None:
    join("sglang.srt.layers.activation.SiluAndMul.forward", _activate)


def _activate(theirs: Any, layer: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_compiling():
        return theirs(layer, x, *args, **kwargs)
    from sglang.srt.layers.activation import SiluAndMul

    if x.shape not in _SIZES or type(layer) is not SiluAndMul or args or kwargs:
        passed_on()
        return theirs(layer, x, *args, **kwargs)
    if (rows := fused(layer, "activated", {"x": x}, rows=len(x), width=x.shape[1] // 2)) is None:
        passed_on()
        watch(layer, rows := theirs(layer, x))
    return rows
