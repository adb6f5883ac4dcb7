"""What a GPU would punish, though the interpreter's answers do not show it. Every address is watched."""

import mmap
from collections import defaultdict

import numpy as np
import pytest
import torch

from .harness import DEVICE, ON_ONE_GPU, cases, check, load, scattered

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="watches the interpreter")
shared = load("_shared")
triton, tl = shared.triton, shared.tl


def addresses(tensor):
    grid = np.ix_(
        *(np.arange(size) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    )
    return np.ravel(sum(grid) * tensor.itemsize + tensor.data_ptr())


class Launch:
    def __init__(self, arguments):
        tensors = [addresses(argument) for argument in arguments if isinstance(argument, torch.Tensor)]
        self.allowed = np.sort(np.concatenate(tensors))
        self.reads, self.writes = defaultdict(list), defaultdict(list)

    def note(self, log, program, pointers, mask):
        used = pointers.data[np.broadcast_to(mask.data, pointers.data.shape)].astype(np.int64)
        nearest = self.allowed[np.searchsorted(self.allowed, used).clip(max=len(self.allowed) - 1)]
        assert (nearest == used).all(), "an address lies outside every tensor"
        log[program].append(used)

    def assert_no_race(self):
        """Programs run in any order, and at once: what one writes, no other may touch."""
        written = np.unique(np.concatenate([used for log in self.writes.values() for used in log]))
        touched = [
            np.unique(np.concatenate(self.reads[p] + self.writes[p])) for p in {*self.reads, *self.writes}
        ]
        address, programs = np.unique(np.concatenate(touched), return_counts=True)
        assert not np.isin(address[programs > 1], written).any(), "two programs race"


@pytest.fixture
def watched(monkeypatch):
    """Also fills new tensors with NaN, so that a read of unwritten scratch shows."""
    from triton.runtime.interpreter import GridExecutor, InterpreterBuilder

    launches = []
    run, read, write = (
        GridExecutor.__call__,
        InterpreterBuilder.create_masked_load,
        InterpreterBuilder.create_masked_store,
    )

    def launch(executor, *arguments, **options):
        launches.append(Launch(arguments))
        run(executor, *arguments, **options)
        launches.pop().assert_no_race()

    def reading(builder, pointers, mask, *others):
        launches[-1].note(launches[-1].reads, builder.grid_idx, pointers, mask)
        return read(builder, pointers, mask, *others)

    def writing(builder, pointers, values, mask, *others):
        launches[-1].note(launches[-1].writes, builder.grid_idx, pointers, mask)
        return write(builder, pointers, values, mask, *others)

    def empty(*size, dtype, device):
        return torch.full(size, torch.nan, device=device).to(shared.DTYPES[dtype])

    monkeypatch.setattr(GridExecutor, "__call__", launch)
    monkeypatch.setattr(InterpreterBuilder, "create_masked_load", reading)
    monkeypatch.setattr(InterpreterBuilder, "create_masked_store", writing)
    for name in ON_ONE_GPU:
        monkeypatch.setattr(load(name), "empty", empty, raising=False)


@pytest.mark.parametrize(("template", "shape"), cases("AWKWARD"))
def test_with_any_strides_no_program_strays_or_races(watched, template, shape):
    check(template, shape, layout=scattered)


@pytest.mark.parametrize("dimension", [0, 1, -1])
@pytest.mark.parametrize("name", ON_ONE_GPU)
def test_offsets_pass_32_bits(watched, name, dimension):
    def far_apart(tensor):
        """Each stride fits in 32 bits, and the last offset does not. Only pages with values take memory."""
        strides = list(tensor.contiguous().stride())
        if dimension >= tensor.dim() or tensor.shape[dimension] < 3:
            return tensor.clone()
        strides[dimension] = 2**31 // (tensor.shape[dimension] - 1) + tensor.numel()
        size = (strides[dimension] * tensor.shape[dimension]) * tensor.itemsize
        room = mmap.mmap(-1, size, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE, which Python names from 3.13
        room.madvise(mmap.MADV_NOHUGEPAGE)
        return torch.frombuffer(room, dtype=tensor.dtype).as_strided(tensor.shape, strides).copy_(tensor)

    template = load(name)
    check(template, template.AWKWARD[0], layout=far_apart)


@triton.jit
def _adds_in_place(total, OFFSET: tl.constexpr):
    tl.store(total + OFFSET, tl.load(total + OFFSET) + 1)


@pytest.mark.parametrize(("programs", "offset", "complaint"), [(2, 0, "race"), (1, 1, "outside")])
def test_the_watch_sees_planted_faults(watched, programs, offset, complaint):
    with pytest.raises(Exception, match=complaint):
        _adds_in_place[(programs,)](torch.zeros(2)[:1], offset)
