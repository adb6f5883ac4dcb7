"""Takes over vLLM's `flashinfer_sample`. Sampling is neither compiled nor captured."""

import sys
from importlib import import_module
from typing import Any

import torch

from ..table import TYPES, find, passed_on


def attach() -> None:
    theirs = import_module("vllm.v1.sample.ops.topk_topp_sampler").flashinfer_sample

    def sample(logits: Any, k: Any, p: Any, generators: Any = None) -> Any:
        rows, vocabulary = logits.shape
        launch = find(logits.device, rows=rows, vocabulary=vocabulary, dtype=TYPES.get(logits.dtype))
        if not launch or generators:
            passed_on()
            return theirs(logits, k, p, generators or {})
        ones, tokens = logits.new_ones(rows), logits.new_empty(rows, dtype=torch.int64)
        launch(
            logits=logits,
            temperature=ones,  # vLLM has applied it
            top_k=logits.new_zeros(rows, dtype=torch.int32) if k is None else k,
            top_p=ones if p is None else p,
            uniform=torch.rand_like(ones),
            tokens=tokens,
        )
        return tokens

    for name, module in list(sys.modules.items()):  # with those that have imported it by name
        if name.startswith("vllm.") and vars(module).get("flashinfer_sample") is theirs:
            vars(module)["flashinfer_sample"] = sample
