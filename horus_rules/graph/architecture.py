"""A model's shape and its split over GPUs, and the weights and KV cache that follow from them."""

from dataclasses import dataclass

BYTES_PER_VALUE = {"fp32": 4, "bf16": 2, "fp16": 2, "fp8": 1, "int8": 1, "fp4": 0.5, "int4": 0.5}
PRECISIONS = tuple(BYTES_PER_VALUE)


@dataclass(frozen=True)
class Layout:
    """`graph/schema/server.py` defines each width."""

    tp: int = 1
    pp: int = 1
    dp: int = 1
    ep: int = 1
    attention_tp: int = 1
    attention_dp: int = 1

    @property
    def stage_gpus(self) -> int:
        """The GPUs that hold one copy of a layer's experts between them."""
        return self.attention_tp * self.attention_dp

    @property
    def copy_gpus(self) -> int:
        """The GPUs that hold one copy of the model."""
        return self.stage_gpus * self.pp


WHOLE = Layout()


@dataclass(frozen=True)
class Weights:
    """One kind of matrix on one GPU, over all its layers."""

    values: float
    precision: str

    @property
    def bytes(self) -> float:
        """Without a quantised format's scales, so never too many."""
        return self.values * BYTES_PER_VALUE[self.precision]


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """`graph/schema/costs.py` defines each field. Norms, biases and a vision tower are left out."""

    layers: int
    hidden_size: int
    attention_heads: int
    kv_heads: int
    head_size: int
    value_head_size: int
    intermediate_size: int
    vocabulary: int
    attention_layers: int
    dense_layers: int
    gated: bool = True
    tied_embeddings: bool = False
    moe_layers: int = 0
    experts: int = 0
    experts_per_token: int = 0
    expert_size: int = 0
    shared_expert_size: int = 0
    kv_lora_rank: int = 0
    q_lora_rank: int = 0
    rope_head_size: int = 0
    sliding_layers: int = 0
    sliding_window: int = 0
    linear_layers: int = 0
    precision: str = "bf16"
    weight_precision: str = "bf16"
    attention_precision: str = "bf16"
    matmul_precision: str = "bf16"
    kv_precision: str = "bf16"

    def weights(self, layout: Layout = WHOLE) -> dict[str, Weights]:
        """On one GPU, as a mean over pipeline stages. A tied embedding is the head."""
        hidden, mlp = self.hidden_size, self.hidden_size * (3 if self.gated else 2)
        # A linear-attention or Mamba layer is taken to be as large as an attention layer.
        attention = (self.attention_layers + self.linear_layers) * self._attention_values(layout.attention_tp)
        dense = self.dense_layers * self.intermediate_size + self.moe_layers * self.shared_expert_size
        experts = self.moe_layers * self.experts * self.expert_size
        table = self.vocabulary * hidden / layout.tp
        parts = {
            "attention": (attention, self.attention_precision),
            "mlp": (dense * mlp / layout.tp, self.weight_precision),
            "router": (self.moe_layers * self.experts * hidden, self.precision),
            "experts": (experts * mlp / layout.stage_gpus, self.weight_precision),
            "head": (table, self.precision),
            "embedding": (0 if self.tied_embeddings else table, self.precision),
        }
        return {name: Weights(values / layout.pp, precision) for name, (values, precision) in parts.items()}

    def weight_bytes(self, layout: Layout = WHOLE) -> float:
        return sum(part.bytes for part in self.weights(layout).values())

    def read_bytes(self, expert_share: float, layout: Layout = WHOLE) -> float:
        """The weights that one GPU reads in a pass that uses this share of the experts."""
        used = {"experts": expert_share, "embedding": 0}
        return sum(part.bytes * used.get(name, 1) for name, part in self.weights(layout).items())

    def expert_share(self, tokens: float = 1) -> float:
        """The experts that so many tokens reach, if routing is even. One token reaches the fewest."""
        return 1 - (1 - self.experts_per_token / self.experts) ** max(tokens, 1) if self.experts else 0

    def kv_bytes(self, context: float = 1, layout: Layout = WHOLE) -> float:
        """What one GPU reads of a request with so many tokens. With 1, it is the cost of a token."""
        if self.kv_lora_rank:  # every rank holds the whole latent
            values = self.kv_lora_rank + self.rope_head_size
        else:
            values = self.rank_kv_heads(layout.attention_tp) * (self.head_size + self.value_head_size)
        return self.attended(context) * values * BYTES_PER_VALUE[self.kv_precision] / layout.pp

    def attended(self, context: float) -> float:
        """The tokens that a query at the end of this context looks at, added over the layers."""
        full = self.attention_layers - self.sliding_layers
        return full * context + self.sliding_layers * min(context, self.sliding_window)

    def rank_kv_heads(self, attention_tp: int) -> int:
        """With more ranks than KV heads, each head is held several times."""
        return -(-self.kv_heads // attention_tp)

    def _attention_values(self, ranks: int) -> float:
        hidden, heads = self.hidden_size, self.attention_heads / ranks
        output = heads * self.value_head_size * hidden
        queries = heads * self.head_size * (self.q_lora_rank or hidden)
        if not self.kv_lora_rank:
            return (
                queries
                + self.rank_kv_heads(ranks) * (self.head_size + self.value_head_size) * hidden
                + output
            )
        down = hidden * (self.q_lora_rank + self.kv_lora_rank + self.rope_head_size)
        up = heads * self.kv_lora_rank * (self.head_size - self.rope_head_size + self.value_head_size)
        return down + queries + up + output
