"""One matrix multiply's shape: as the trace states it, or as the model's config gives it for a role."""

import json
import re
from dataclasses import dataclass, replace

from horus_rules.graph.architecture import BYTES_PER_VALUE, Architecture, Layout
from horus_rules.graph.vocabulary import Role

# Which of an operator's inputs is the left matrix. The right one follows it.
_LEFT_INPUT = {
    "aten::mm": 0,
    "aten::bmm": 0,
    "aten::_scaled_mm": 0,
    "aten::addmm": 1,
    "aten::baddbmm": 1,
    "_C::cutlass_scaled_mm": 1,
    "sgl_kernel::fp8_scaled_mm": 0,
}
_COMPILED_FOR = re.compile(
    r"deep_gemm::sm90_\w*gemm\w*<\d+u, ([1-9]\d{0,6})u, ([1-9]\d{0,6})u"
    r"|router_gemm_kernel\w*<\w+, \d+, \d+, \d+, ([1-9]\d{0,6}), ([1-9]\d{0,6})>"
)
EXPERT_ROLES = (Role.EXPERT_GATE_UP, Role.EXPERT_DOWN, Role.EXPERTS)
_ABSORBING = (Role.K_ABSORB, Role.V_ABSORB)
IN_ATTENTION = (
    *(Role.QKV, Role.QUERY, Role.KEY, Role.VALUE, Role.OUTPUT),
    *(Role.QKV_DOWN, Role.Q_UP, Role.KV_UP, *_ABSORBING),
)


@dataclass(frozen=True)
class Multiply:
    """`m` by `k` times `k` by `n`. The rows are shared out over `matrices` heads or experts."""

    m: int | None
    n: int
    k: int
    matrices: float = 1
    fan_out: float = 1  # rows that are copies of one input row
    written: int | None = None  # the result's width, if the kernel may narrow it

    def flops(self) -> int | None:
        return self.m and 2 * self.m * self.n * self.k

    def bytes(self, precision: str | None, weights: str | None) -> int | None:
        """Results have 16 bits or more. A quantised format's scales are left out."""
        if not self.m or not precision or not weights:
            return None
        inputs = self.m / self.fan_out * self.k * BYTES_PER_VALUE[precision]
        results = self.m * (self.written or self.n) * max(BYTES_PER_VALUE[precision], 2)
        return round(self.matrices * self.n * self.k * BYTES_PER_VALUE[weights] + inputs + results)


def recorded(operator: str | None, inputs: str | None) -> Multiply | None:
    try:
        first = _LEFT_INPUT[operator or ""]
        (*batch, m, k), (*_, depth, n) = json.loads(inputs or "")[first : first + 2]
        (count,) = batch or [1]
    except (KeyError, TypeError, ValueError, RecursionError):
        return None
    if k != depth or not all(type(size) is int and size > 0 for size in (count, m, n, k)):
        return None
    return Multiply(count * m, n, k, count)


def compiled(name: str, rows: int | None) -> Multiply | None:
    """Some kernels are compiled for one weight matrix, and named after it."""
    match = _COMPILED_FOR.search(name)
    return Multiply(rows, *(int(size) for size in match.groups() if size)) if match else None


def configured(role: Role, model: Architecture, layout: Layout, rows: int | None) -> Multiply | None:
    """For every role but the routed experts'."""
    hidden, heads, latent = (
        model.hidden_size,
        model.attention_heads // layout.attention_tp,
        model.kv_lora_rank,
    )
    queries, values = heads * model.head_size, heads * model.value_head_size
    key, value = (
        model.rank_kv_heads(layout.attention_tp) * s for s in (model.head_size, model.value_head_size)
    )
    plain_head = model.head_size - model.rope_head_size
    mlp, shared = model.intermediate_size // layout.tp, model.shared_expert_size // layout.tp
    sizes = {
        Role.OUTPUT: (hidden, values),
        Role.GATE_UP: (mlp * (1 + model.gated), hidden),
        Role.GATE: (mlp, hidden),
        Role.UP: (mlp, hidden),
        Role.DOWN: (hidden, mlp),
        Role.ROUTER: (model.experts, hidden),
        Role.SHARED_GATE_UP: (shared * (1 + model.gated), hidden),
        Role.SHARED_DOWN: (hidden, shared),
        Role.HEAD: (-(-model.vocabulary // layout.tp), hidden),
    }
    if latent and model.q_lora_rank:
        sizes |= {
            Role.QKV_DOWN: (model.q_lora_rank + latent + model.rope_head_size, hidden),
            Role.Q_UP: (queries, model.q_lora_rank),
            Role.KV_UP: (heads * plain_head + values, latent),
            Role.K_ABSORB: (latent, plain_head),
            Role.V_ABSORB: (model.value_head_size, latent),
        }
    elif not latent and not model.linear_layers:  # a hybrid may project a gate with its queries
        sizes |= {Role.QKV: (queries + key + value, hidden), Role.QUERY: (queries, hidden)}
        sizes |= {Role.KEY: (key, hidden), Role.VALUE: (value, hidden)}
    n, k = sizes.get(role, (0, 0))
    matrices = heads if role in _ABSORBING else 1
    return Multiply(rows and rows * matrices, n, k, matrices) if n and k else None


def of_experts(
    role: Role, model: Architecture, layout: Layout, rows: int, tokens: int, shared: bool
) -> Multiply | None:
    """With even routing. Padding rows reach no more experts. With `shared`, it runs the shared ones too."""
    if not model.experts:
        return None
    hidden, width = model.hidden_size, model.expert_size * layout.ep // layout.stage_gpus
    always = model.shared_expert_size // model.expert_size * shared
    each = model.experts_per_token / layout.ep + always
    matrices = model.experts * model.expert_share(tokens if tokens > 0 else rows) / layout.ep + always
    up = Multiply(round(rows * each), width * (1 + model.gated), hidden, matrices, each, written=width)
    if role == Role.EXPERT_DOWN:
        return Multiply(up.m, hidden, width, matrices)
    return up if role == Role.EXPERT_GATE_UP else replace(up, n=up.n + width)


def weights_of(role: Role, model: Architecture) -> str:
    if role in (Role.HEAD, Role.ROUTER, *_ABSORBING):
        return model.precision
    return model.attention_precision if role in IN_ATTENTION else model.weight_precision
