"""A model's architecture from its `config.json`, whose keys differ from family to family."""

import re
from typing import Any

from horus_rules.graph.architecture import Architecture
from horus_rules.ingest.records.documents import Document
from horus_rules.ingest.records.precisions import of_width, precision_named, quantised

KEYS = {
    "layers": ("num_hidden_layers", "n_layer", "num_layers", "n_layers"),
    "hidden_size": ("hidden_size", "n_embd", "d_model"),
    "attention_heads": ("num_attention_heads", "n_head", "n_heads"),
    "kv_heads": ("num_key_value_heads", "num_kv_heads", "multi_query_group_num"),
    "head_size": ("head_dim",),
    "intermediate_size": (
        "intermediate_size_mlp",
        "intermediate_size",
        "ffn_hidden_size",
        "ffn_dim",
        "n_inner",
    ),
    "vocabulary": ("vocab_size", "padded_vocab_size"),
    "experts": ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"),
    "experts_per_token": (
        "num_experts_per_tok",
        "num_experts_per_token",
        "experts_per_token",
        "moe_topk",
        "moe_k",
    ),
    "expert_size": ("moe_intermediate_size", "intermediate_size"),
    "shared_experts": ("n_shared_experts", "num_shared_experts", "moe_num_shared_experts"),
    "shared_expert_size": ("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"),
    "moe_every": (
        "decoder_sparse_step",
        "interleave_moe_layer_step",
        "moe_layer_freq",
        "expert_layer_period",
    ),
    "window": ("sliding_window", "sliding_window_size", "attention_chunk_size"),
}
# Where a model of several parts keeps its language model.
PARTS = ("text_config", "llm_config", "language_config", "thinker_config.text_config")
_LARGEST = 2**24  # of any size; more is no model
# Families whose MLP has no gate. The first row's have a default width, and tie their embeddings unless told.
_OLDER = ("gpt2", "gpt_bigcode", "bloom", "falcon", "mpt", "opt", "starcoder2")
_UNGATED = (*_OLDER, "gptj", "gpt_neox", "phi", "nemotron", "nemotron_h", "apertus", "arcee")
_WHOLE_ATTENTION = re.compile(r"self_attn(\.?\.?\*|\.o_proj)?\$?$")


class ModelConfig:
    def __init__(self, document: Document) -> None:
        self._document = document
        self.model_class = document.text("architectures.0", "model_type")
        self._family = str(self._get("model_type"))

    def size(self, name: str) -> int:
        """0 where it is not given. A list has a value for each layer, and so no one size."""
        names = self._names(*KEYS.get(name, (name,)))
        return self._document.whole(*(n for n in names if not isinstance(self._document.get(n), list))) or 0

    def architecture(self) -> Architecture | None:
        """None unless every size that the weights depend on is given."""
        layers, hidden, heads, vocabulary = core = [
            self.size(name) for name in ("layers", "hidden_size", "attention_heads", "vocabulary")
        ]
        if not all(0 < size < _LARGEST for size in core) or self._get("is_encoder_decoder"):
            return None
        sizes = self._attention(hidden, heads) | self._mixers(layers) | self._mlps(layers, hidden)
        needed = ["head_size", *["intermediate_size"] * bool(sizes["dense_layers"])]
        needed += ["experts_per_token", "expert_size"] * bool(sizes["moe_layers"])
        if not all(sizes[name] for name in needed) or not all(0 <= n < _LARGEST for n in sizes.values()):
            return None
        tied = self._get("tie_word_embeddings")
        return Architecture(
            layers=layers,
            hidden_size=hidden,
            attention_heads=heads,
            vocabulary=vocabulary,
            gated=self._family not in _UNGATED,
            tied_embeddings=self._family.startswith(("gemma", "cohere", *_OLDER))
            if tied is None
            else bool(tied),
            **sizes,
            **self._precisions(layers),
        )

    def _attention(self, hidden: int, heads: int) -> dict[str, Any]:
        if latent := self.size("kv_lora_rank"):
            rope = self.size("qk_rope_head_dim")
            return {
                "kv_heads": 1,
                "head_size": self.size("qk_nope_head_dim") + rope,
                "value_head_size": self.size("v_head_dim"),
                "kv_lora_rank": latent,
                "q_lora_rank": self.size("q_lora_rank"),
                "rope_head_size": rope,
            }
        head = self.size("head_size") or hidden // heads
        one_head = self._get("multi_query") is True and not self._get("new_decoder_architecture")
        return {
            "kv_heads": 1 if one_head else self.size("kv_heads") or heads,
            "head_size": head,
            "value_head_size": self.size("v_head_dim") or head,
        }

    def _mixers(self, layers: int) -> dict[str, Any]:
        """How many layers keep a KV cache, and how many of those see only part of it."""
        window = 0 if self._get("use_sliding_window") is False else self._window()
        attention, linear, sliding = layers, 0, layers if window else 0
        if isinstance(pattern := self._get("hybrid_override_pattern"), str):
            attention, linear, sliding = pattern.count("*"), pattern.count("M"), 0
        elif kinds := list(map(str, self._list("layer_types") or self._list("layers_block_type"))):
            linear = sum(bool(re.search("linear|mamba|conv", kind)) for kind in kinds)
            attention = layers - linear
            sliding = sum(bool(re.search("sliding|chunked", kind)) for kind in kinds) if window else 0
        elif full := self._list("linear_attn_config.full_attn_layers"):
            attention, linear, sliding = len(full), layers - len(full), 0
        elif every := self.size("full_attention_interval") or self.size("attn_layer_period"):
            attention, linear, sliding = layers // every, layers - layers // every, 0
        elif window and (every := self._global_every()):
            sliding = layers - layers // every
        if selected := self.size("index_topk"):  # sparse attention
            sliding, window = attention, selected
        return {
            "attention_layers": attention,
            "linear_layers": linear,
            "sliding_layers": min(sliding, attention),
            "sliding_window": window if sliding else 0,
        }

    def _window(self) -> int:
        window = self._get(*KEYS["window"])
        return window if isinstance(window, int) and 0 < window < _LARGEST else 0

    def _global_every(self) -> int:
        stated = self._get("sliding_window_pattern")
        usual = {"gemma2": 2, "gemma3_text": 6, "llama4_text": 4}.get(self._family, 0)
        return stated if isinstance(stated, int) else usual

    def _mlps(self, layers: int, hidden: int) -> dict[str, Any]:
        experts, width = self.size("experts"), self.size("expert_size")
        dense_width = self.size("intermediate_size") or 4 * hidden * (self._family in _OLDER)
        moe = (layers - self.size("first_k_dense_replace")) // (self.size("moe_every") or 1)
        moe = moe - len(self._list("mlp_only_layers")) if experts > 1 else 0
        if kinds := self._list("mlp_layer_types") or self._list("moe_layer_freq"):
            moe = sum(kind in ("sparse", 1) for kind in kinds)
        dense = layers - moe
        if isinstance(pattern := self._get("hybrid_override_pattern"), str):
            dense, moe = pattern.count("-"), pattern.count("E")
        sizes = {"intermediate_size": dense_width, "dense_layers": dense, "moe_layers": moe}
        shared = self.size("shared_experts") or int(self._family == "llama4_text")
        of_experts = {
            "experts": experts,
            "experts_per_token": min(self.size("experts_per_token"), experts),
            "expert_size": width,
            "shared_expert_size": self.size("shared_expert_size") or shared * width,
        }
        return sizes | (of_experts if moe else {})

    def _precisions(self, layers: int) -> dict[str, Any]:
        # Both engines run an FP32 checkpoint in 16 bits unless told otherwise.
        plain = "fp16" if precision_named(str(self._get("torch_dtype", "dtype"))) == "fp16" else "bf16"
        scheme = self._get("quantization_config")
        scheme = Document(self._document.path, scheme if isinstance(scheme, dict) else {})
        weights, matmul = _scheme(scheme) or (plain, None)
        lists = map(scheme.get, ("modules_to_not_convert", "ignore", "exclude", "exclude_modules"))
        spared = [
            name
            for names in lists
            if isinstance(names, list)
            for name in map(str, names)
            if _WHOLE_ATTENTION.search(name) and not re.search("vis|audio", name)
        ]
        all_spared = len(spared) >= layers or any(not re.search(r"\d", name) for name in spared)
        small_cache = scheme.get("kv_cache_scheme") or scheme.get("kv_cache_quant_algo")
        return {
            "precision": plain,
            "weight_precision": weights,
            "attention_precision": plain if all_spared else weights,
            "matmul_precision": matmul or plain,
            "kv_precision": "fp8" if small_cache else plain,
        }

    def _names(self, *keys: str) -> list[str]:
        return [*(f"{part}.{key}" for part in PARTS for key in keys), *keys]

    def _get(self, *keys: str) -> Any:
        return next(
            (value for value in map(self._document.get, self._names(*keys)) if value is not None), None
        )

    def _list(self, key: str) -> list[Any]:
        return value if isinstance(value := self._get(key), list) else []


def _scheme(scheme: Document) -> tuple[str, str | None] | None:
    """The weights' precision and the multiplication's. Of several groups, the narrowest is taken."""
    groups = [scheme.part("config_groups").part(name) for name in scheme.part("config_groups").fields]
    if groups := [group for group in groups if group.whole("weights.num_bits")]:
        group = min(groups, key=lambda group: group.whole("weights.num_bits") or 0)
        weights, inputs = (
            of_width(group.whole(f"{side}.num_bits"), group.text(f"{side}.type"))
            for side in ("weights", "input_activations")
        )
        return (weights, inputs) if weights else None
    if weights := precision_named(scheme.text("global_quant_config.weight.dtype")):
        return weights, precision_named(scheme.text("global_quant_config.input_tensors.dtype"))
    if weights := "int8" if scheme.get("load_in_8bit") else of_width(scheme.whole("bits"), "int"):
        return weights, None
    return quantised(scheme.text("quant_algo", "quant_method") or "")
