"""A worker: start.py ROLE TEMPLATES FOLDER RANK RANKS MEETING. It answers each line of its input."""

import gc
import json
import os
import signal
import sys
import threading
import time
import types
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_COMPILE_ERRORS = {"CompilationError", "OutOfResources", "PTXASError"}  # which Triton moves between releases


def main(role: str, templates: str, folder: str, rank: str, ranks: str, meeting: str) -> None:
    # Whatever a kernel or a library prints must not be taken for an answer.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    for name, path in (("horus_harness", str(here.parent)), ("horus_kernels", templates)):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [path]

    if missing := [name for name in ("torch", "triton") if not find_spec(name)]:
        print(json.dumps({"fault": "lacks", "detail": f"it has no {' and no '.join(missing)}"}), file=replies)
        return
    gc.disable()  # which would spend a quarter of the imports' time on them
    device = _join(role, int(rank), int(ranks), meeting)
    module = import_module(f"horus_harness.worker.{'judge' if role == 'judge' else 'runner'}")
    worker = (module.Judge if role == "judge" else module.Runner)(device, Path(folder, f"arena-{rank}"))
    gc.freeze()
    gc.enable()
    print(json.dumps({"answer": "ready"}), file=replies)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = {"answer": getattr(worker, request["action"])(**request["arguments"])}
        except Exception as error:
            reply = _fault(error)
        if role == "judge":
            sys.modules["torch"].cuda.empty_cache()  # the runner shares its GPU
        print(json.dumps(reply), file=replies)


def _end_with(parent: int) -> None:
    """A hung kernel reads no more input, and would hold its GPU for ever if its parent were killed."""
    while os.getppid() == parent:
        time.sleep(1)
    os.killpg(0, signal.SIGKILL)  # the session that its crew gave it


def _join(role: str, rank: int, ranks: int, meeting: str) -> str:
    """Picks the device, which must come before triton is imported, and meets the other ranks."""
    import torch

    on_gpu = role != "compiler" and not torch.version.hip and torch.cuda.device_count() >= ranks
    os.environ["TRITON_INTERPRET"] = "1" if role == "runner" and not on_gpu else "0"
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # a baseline's few kernels need no pool of processes
    torch.set_grad_enabled(False)
    if on_gpu:
        torch.cuda.set_device(rank)
    else:
        torch.set_num_threads(1)  # the tensors are tiny
    if ranks > 1:
        os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
        os.environ["TORCH_NCCL_HIGH_PRIORITY"] = "1"  # else a multiply can take every SM before a send starts
        store = Path(meeting, "store").as_uri()
        torch.distributed.init_process_group("nccl" if on_gpu else "gloo", store, world_size=ranks, rank=rank)
    return f"cuda:{rank}" if on_gpu else "cpu"


def _fault(error: Exception) -> dict[str, Any]:
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if kinds & {"Fault", "Unsupported"}:
        return {"fault": getattr(error, "reason", "unsupported"), "detail": str(error)}
    detail = f"{type(error).__name__}: {' '.join(str(error).split())}"
    shortened = detail if len(detail) < 500 else f"{detail[:200]} ... {detail[-280:]}"
    return {"fault": "fails_to_compile" if kinds & _COMPILE_ERRORS else "raises", "detail": shortened}


if __name__ == "__main__":
    main(*sys.argv[1:])
