"""Runs inside vLLM or SGLang, so it keeps to Python 3.9 and the standard library."""

from __future__ import annotations

import os
from importlib import import_module

from .hooks import Hooks
from .journal import Journal

_started: set[str] = set()


def record_vllm() -> None:
    _record("vllm")


def record_sglang() -> None:
    _record("sglang")


def _record(engine: str) -> None:
    folder = os.environ.get("HORUS_RECORDER_OUTPUT")
    if not folder or _started:  # an engine may load its plugins more than once
        return
    _started.add(engine)
    journal = Journal(folder, engine)
    hooks = Hooks(journal)
    try:
        journal.start()
        import_module(f"{__name__}.{engine}_hooks").attach(hooks, journal)
    except Exception as error:
        hooks.give_up(error)
