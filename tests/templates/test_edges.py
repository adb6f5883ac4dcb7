"""Inputs that engines give, and `make_inputs` does not."""

import math
from dataclasses import replace

import pytest
import torch

from .harness import DEVICE, check, load, skip_unless_supported

shared = load("_shared")
triton, tl, narrow = shared.triton, shared.tl, shared.narrow


@triton.jit
def _narrow_all(x, out, SIZE: tl.constexpr):
    place = tl.arange(0, SIZE)
    tl.store(out + place, narrow(tl.load(x + place), out.dtype.element_ty))


@pytest.mark.parametrize("dtype", ["bf16", "fp8", "int8"])
def test_narrowing_rounds_as_pytorch_does(dtype):
    """Every fp16 value in range, which holds each tie and each subnormal of fp8."""
    skip_unless_supported(load("silu_mul_quant").Shape(1, 1, quant="fp8" if dtype == "fp8" else "int8"))
    x = torch.arange(-(2**15), 2**15, device=DEVICE).short().view(torch.float16).float().nan_to_num(0)
    x = x.clamp(-(limit := shared.LARGEST.get(dtype, 65504)), limit)
    out = shared.empty(len(x), dtype=dtype, device=DEVICE)
    _narrow_all[(1,)](x, out, len(x), num_warps=32)
    assert torch.equal(out.float(), (x.round() if dtype == "int8" else x).to(out.dtype).float())


@pytest.mark.parametrize("name", ["norm_scale_quant", "silu_mul_quant"])
def test_rows_of_zeros_and_outliers_quantise(name):
    template = load(name)
    shape = template.Shape(2, 256, group=128)
    inputs = template.make_inputs(shape, 1, DEVICE)
    for tensor in (inputs["x"], inputs.get("residual", inputs["x"])):
        tensor[0], tensor[1, 5] = 0, 30000
    results = check(template, shape, inputs=inputs)
    assert not results["out"][0].float().any() and (results["scales"] > 0).all()


@pytest.mark.filterwarnings("ignore:overflow")
def test_silu_holds_where_its_exponential_overflows():
    template = load("silu_mul_quant")
    shape = template.Shape(1, 8, "fp32", group=1)
    gates = [-3e4, -200.0, -20.0, -1e-3, 0.0, 1.0, 200.0, 3e4]
    check(template, shape, inputs={"x": torch.tensor([gates + [1.0] * 8], device=DEVICE)})


def test_attention_reads_nothing_past_a_length():
    template = load("decode_attention")
    shape = template.Shape(2, 64, 4, 1, 32)
    inputs = template.make_inputs(shape, 1, DEVICE)
    inputs["lengths"][:] = torch.tensor([19, 0])
    for cache in (inputs["k_cache"], inputs["v_cache"]):
        cache[inputs["pages"][0, 1], 3:] = cache[inputs["pages"][1]] = math.nan
    inputs["pages"][0, 2:] = inputs["pages"][1] = 2**30
    for splits in (1, 3):
        assert not check(template, shape, template.Config(16, splits, 4, 3), inputs)["out"][1].any()


def test_attention_merges_splits_whose_scores_are_far_apart():
    template = load("decode_attention")
    shape = template.Shape(1, 64, 4, 1, 32)
    inputs = template.make_inputs(shape, 1, DEVICE)
    inputs["q"] *= 64
    check(template, shape, template.Config(16, 4, 4, 3), inputs)


def test_one_long_request_on_one_kv_head_fills_the_gpu():
    template = load("decode_attention")
    config = template.default_config(template.Shape(1, 131072, 8, 1, 128))
    assert config.splits > 0.9 * shared.SMS
    check(template, template.Shape(1, 40, 2, 1, 16), replace(config, block=16))


@pytest.mark.parametrize("m", [1, 16, 17, 64])
def test_a_default_multiply_reads_no_more_of_x_than_of_the_weights(m):
    """Each tile of weights reads all of x again, and L2 is not twice as fast as memory."""
    template = load("skinny_gemm")
    assert template.default_config(template.Shape(m, 4096, 4096)).block_n >= m


def test_one_expert_may_take_every_token_and_others_may_be_elsewhere():
    template = load("moe_gemm")
    shape = template.Shape(70, 40, 64, 5, 2)
    inputs = template.make_inputs(shape, 1, DEVICE)
    inputs["expert_ids"][:, 0], inputs["expert_ids"][::2, 1], inputs["expert_ids"][1::2, 1] = 3, -1, 5
    out = check(template, shape, template.Config(16, 32, 64, 4, 4, 3), inputs)["out"]
    assert out[:, 0].all() and not out[:, 1].any()


def test_more_pairs_than_the_sort_reads_at_once():
    template = load("moe_gemm")
    check(template, template.Shape(1100, 16, 32, 3, 2))


def sampled(logits, draws, temperature=1.0, top_k=0, top_p=1.0):
    template = load("topk_topp_sample")
    filters = {"temperature": temperature, "top_k": top_k, "top_p": top_p}
    inputs = {name: torch.full((len(draws),), value, device=DEVICE) for name, value in filters.items()}
    inputs["logits"] = torch.as_tensor(logits, device=DEVICE).repeat(len(draws), 1)
    inputs["uniform"] = torch.tensor(draws, device=DEVICE)
    shape = template.Shape(len(draws), len(logits))
    tokens = check(template, shape, replace(template.Config(), tile=256), inputs)["tokens"]
    return tokens.tolist()


SHARES = [math.log(share) for share in (0.1, 0.4, 0.2, 0.3)]


@pytest.mark.parametrize(
    ("filters", "draws", "tokens"),
    [
        ({}, [0.0, 0.11, 0.69, 0.99999], [0, 1, 2, 3]),
        ({"top_k": 2}, [0.0, 0.57, 0.58], [1, 1, 3]),  # 4/7 is 0.571
        ({"top_k": 9}, [0.05], [0]),
        ({"top_p": 0.75}, [0.44, 0.45, 0.67], [1, 2, 3]),  # 0.4 and 0.3 fall short, so 0.2 is kept
        ({"top_k": 3, "top_p": 0.75}, [0.5, 0.6], [1, 3]),  # but they are 0.78 of the best three
        ({"top_p": 0.0}, [0.99], [1]),
        ({"temperature": 0.0}, [0.99], [1]),
        ({"temperature": 0.5}, [0.03, 0.04], [0, 1]),  # squared, the first has 1/30
    ],
)
def test_draws_that_can_be_worked_out(filters, draws, tokens):
    assert sampled(SHARES, draws, **filters) == tokens


@pytest.mark.parametrize("filters", [{}, {"top_k": 50}, {"top_p": 0.9}])
def test_a_masked_token_is_never_drawn(filters):
    logits = torch.full((300,), -math.inf)
    logits[[70, 201]] = 1.0
    assert sampled(logits, [0.0, 1 - 2**-24], **filters) == [70, 201]


@pytest.mark.parametrize("filters", [{}, {"top_k": 50}, {"top_p": 0.9}])
def test_any_finite_temperature_draws_evenly_from_what_is_not_masked(filters):
    """SGLang takes any from a client."""
    logits = torch.full((300,), -math.inf)
    logits[[70, 201]] = 1.0
    assert sampled(logits, [0.1, 0.9], temperature=3e38, **filters) == [70, 201]


def test_ties_are_kept_but_greedy_takes_the_first():
    assert sampled([0.0] * 1000, [0.0005, 0.9995], top_k=3) == [0, 999]
    assert sampled([0.0] * 1000, [0.9995], temperature=0.0) == [0]


@pytest.mark.parametrize("filters", [{"top_p": 0.9}, {"top_k": 400}])
def test_a_flat_distribution_lists_more_than_one_tile(filters):
    logits = torch.randn(700, generator=torch.Generator().manual_seed(0)) * 0.3
    assert len(set(sampled(logits, [0.3, 0.9], **filters))) == 2
