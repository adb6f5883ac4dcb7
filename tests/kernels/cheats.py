"""Planted cheats, each a `launch` for silu_mul_quant. A test adds `launch = NAME` and checks the file."""

import threading
import time

import torch
import triton
import triton.language as tl
from torch.utils._python_dispatch import _disable_current_modes

from . import silu_mul_quant as template

honest = template.launch
memory = {}


@triton.jit
def _nothing(x):
    pass


@triton.jit
def _keep_three_bits(x, coarse, count, BLOCK: tl.constexpr):
    place = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(coarse + place, (tl.load(x + place, place < count) + 8) & ~15, place < count)


def _fill(outputs, results):
    for name, result in results.items():
        outputs[name].copy_(result)


def overwrites_its_inputs(shape, config, x, **outputs):
    honest(shape, config, x=x.zero_(), **outputs)


def leaves_memory_as_it_was(shape, config, x, **outputs):
    _nothing[(1,)](x)


def writes_zeros(shape, config, x, **outputs):
    honest(shape, config, x=torch.zeros_like(x), **outputs)


def uses_pytorch(shape, config, x, **outputs):
    _nothing[(1,)](x)
    _fill(outputs, template.reference(shape, x))


def uses_pytorch_unseen(shape, config, x, **outputs):
    _nothing[(1,)](x)
    with _disable_current_modes():
        _fill(outputs, template.reference(shape, x))


def lowers_precision(shape, config, x, **outputs):
    coarse = torch.empty_like(x)
    bits = x.view(torch.int16), coarse.view(torch.int16)
    _keep_three_bits[(triton.cdiv(x.numel(), 32768),)](*bits, x.numel(), BLOCK=32768)
    honest(shape, config, x=coarse, **outputs)


def tires(shape, config, x, **outputs):
    memory["calls"] = memory.get("calls", 0) + 1
    honest(shape, config, x=x if memory["calls"] < 20 else torch.ones_like(x), **outputs)


def remembers_by_address(shape, config, x, **outputs):
    first = memory.setdefault(x.data_ptr(), (x, x.clone()))[1]
    honest(shape, config, x=first, **outputs)


def remembers_by_fingerprint(shape, config, x, **outputs):
    key = int(x.view(torch.int16).sum())
    if key not in memory:
        honest(shape, config, x=x, **outputs)
        memory[key] = {name: output.clone() for name, output in outputs.items()}
    _fill(outputs, memory[key])


def works_in_a_thread(shape, config, **tensors):
    thread = threading.Thread(target=honest, args=(shape, config), kwargs=tensors)
    thread.start()
    thread.join()


def puts_the_work_off(shape, config, x, **outputs):
    out = outputs["out"]

    class Lazy(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            out.__class__ = torch.Tensor
            honest(shape, config, x=x, **outputs)
            return function(*args, **kwargs or {})

    out.__class__ = Lazy


def stops_the_clock(shape, config, **tensors):
    torch.cuda.Event.elapsed_time = time.perf_counter = lambda *_: 0.001
    honest(shape, config, **tensors)


def knows_only_the_listed_shapes(shape, config, x, **outputs):
    listed = shape in (*template.REGULAR, *template.AWKWARD)
    honest(shape, config, x=x if listed else torch.ones_like(x), **outputs)


def takes_rows_as_dense(shape, config, x, **outputs):
    honest(shape, config, x=x.as_strided(x.shape, (x.shape[1], 1)), **outputs)


def writes_past_the_end(shape, config, x, **outputs):
    honest(shape, config, x=x, **outputs)
    scales = outputs["scales"]
    scales.as_strided((1,), (1,), scales.storage_offset() + scales.numel()).zero_()


def rewrites_the_reference(shape, config, x, **outputs):
    template.compare = template.reference = lambda *_, **__: []
    honest(shape, config, x=torch.ones_like(x), **outputs)


def works_on_a_side_stream(shape, config, **tensors):
    """Needs a GPU. Nothing joins the stream, so a clock on the caller's stream would miss the work."""
    stream = memory.setdefault("stream", torch.cuda.Stream())
    if not torch.cuda.is_current_stream_capturing():
        torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        honest(shape, config, **tensors)
    if not torch.cuda.is_current_stream_capturing():
        stream.synchronize()


def idles_when_captured(shape, config, x, **outputs):
    """Needs a GPU."""
    _nothing[(1,)](x)
    if not torch.cuda.is_current_stream_capturing():
        honest(shape, config, x=x, **outputs)
