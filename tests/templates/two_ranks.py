"""One of the two processes of test_overlap.py: `python -m tests.templates.two_ranks RANK FOLDER`."""

import json
import sys
import traceback
from datetime import timedelta
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist

from .harness import check, faults, load, scattered


def shifted(tensor):
    """Dense, but starting one value into its storage."""
    return tensor.new_empty(tensor.numel() + 1)[1:].view(tensor.shape).copy_(tensor)


def results_are_right(name, device):
    template = load(name)
    for shape in template.REGULAR + template.AWKWARD + (template.BENCHMARK if device == "cuda" else ()):
        for config in [*template.search_space(shape), template.Config(3)]:
            check(template, shape, config, device=device)
        for layout in (scattered, shifted):
            check(template, shape, layout=layout, device=device)
        inputs = template.make_inputs(shape, 2, device)
        results = template.reference(shape, **inputs)
        assert faults(template, shape, inputs, results) == []
        assert faults(template, shape, inputs, {"out": results["out"] * 1.1}) != []
    return "right"


def lopsided_routing_is_right(device):
    template = load("overlap_moe_dispatch")
    shape = template.REGULAR[0]
    inputs = template.make_inputs(shape, 3, device)
    inputs["expert_ids"][:] = torch.tensor([1, -1])  # one expert takes all, and the second rank has no work
    check(template, shape, inputs=inputs, device=device)
    return "right"


def order_of_events(name, collective, owner, compute, held_until, store):
    """Rank 1 joins its n-th send only once rank 0 has finished `held_until[n]` computes.

    So each send is still in flight during those computes, and a template that waited for it would time out.
    """
    template, events = load(name), []
    real_send, real_compute = getattr(dist, collective), getattr(owner, compute)

    def count(kind):
        return sum(event.startswith(kind) for event in events)

    def send(*args, async_op=False, **kwargs):
        if not async_op:  # the comparison's own
            return real_send(*args, **kwargs)
        index = count("send")
        if dist.get_rank() == 1:
            store.wait([f"{name} computed {held_until[index]}"])
        work = real_send(*args, async_op=True, **kwargs)
        events.append(f"send {index}")
        return mock.Mock(wait=lambda: (events.append(f"wait {index}"), work.wait()))

    def computing(*args, **kwargs):
        result = real_compute(*args, **kwargs)
        events.append(f"compute {count('compute')}")
        if dist.get_rank() == 0:
            store.set(f"{name} computed {count('compute')}", "")
        return result

    store.set(f"{name} computed 0", "")
    with mock.patch.object(dist, collective, send), mock.patch.object(owner, compute, computing):
        check(template, template.REGULAR[0], template.Config(2), device="cpu")
    return ", ".join(events)


def main(rank, folder):
    two_gpus = torch.cuda.device_count() > 1 and torch.cuda.get_device_capability()[0] in (9, 10)
    device, patience = "cuda" if two_gpus else "cpu", timedelta(seconds=60)
    if device == "cuda":
        torch.cuda.set_device(rank)
    store = dist.FileStore(str(folder / "store"), 2)
    store.set_timeout(patience)
    backend = "cpu:gloo,cuda:nccl" if device == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=2, timeout=patience)
    gemm, moe = "overlap_gemm_allreduce", "overlap_moe_dispatch"
    trials = {
        gemm: lambda: results_are_right(gemm, device),
        moe: lambda: results_are_right(moe, device),
        "lopsided": lambda: lopsided_routing_is_right(device),
        "gemm order": lambda: order_of_events(gemm, "all_reduce", torch, "mm", [2, 2], store),
        "moe order": lambda: order_of_events(
            moe, "all_to_all_single", load(moe), "grouped_experts", [0, 1, 2, 2], store
        ),
    }
    outcomes = {}
    try:
        for name, trial in trials.items():
            outcomes[name] = trial()
    except Exception:
        outcomes |= {name: traceback.format_exc() for name in trials if name not in outcomes}
    (folder / f"{rank}.json").write_text(json.dumps(outcomes))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
