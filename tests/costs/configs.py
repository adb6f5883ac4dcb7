"""The sizes of public models, as their configs give them."""

import json


def _dense(family, layers, hidden, heads, kv_heads, width, vocabulary, **more):
    sizes = {"num_hidden_layers": layers, "hidden_size": hidden, "num_attention_heads": heads}
    sizes |= {"num_key_value_heads": kv_heads, "intermediate_size": width, "vocab_size": vocabulary}
    return {"model_type": family, "torch_dtype": "bfloat16", **sizes, **more}


CONFIGS = {
    "llama-2-7b": _dense("llama", 32, 4096, 32, 32, 11008, 32000),
    "llama-3-8b": _dense("llama", 32, 4096, 32, 8, 14336, 128256),
    "llama-3-70b": _dense("llama", 80, 8192, 64, 8, 28672, 128256),
    "qwen2.5-0.5b": _dense("qwen2", 24, 896, 14, 2, 4864, 151936, tie_word_embeddings=True),
    "qwen2.5-7b": _dense(
        "qwen2", 28, 3584, 28, 4, 18944, 152064, sliding_window=131072, use_sliding_window=False
    ),
    "qwen3-8b": _dense("qwen3", 36, 4096, 32, 8, 12288, 151936, head_dim=128),
    "mixtral-8x7b": _dense(
        "mixtral", 32, 4096, 32, 8, 14336, 32000, num_local_experts=8, num_experts_per_tok=2
    ),
    "qwen3-30b-a3b": _dense("qwen3_moe", 48, 2048, 32, 4, 6144, 151936, head_dim=128)
    | {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768},
    "gpt-oss-20b": _dense("gpt_oss", 24, 2880, 64, 8, 2880, 201088, head_dim=64, sliding_window=128)
    | {"num_local_experts": 32, "num_experts_per_tok": 4}
    | {"layer_types": ["sliding_attention", "full_attention"] * 12}
    | {
        "quantization_config": {
            "quant_method": "mxfp4",
            "modules_to_not_convert": ["model.layers.*.self_attn"],
        }
    },
    "deepseek-r1": _dense("deepseek_v3", 61, 7168, 128, 128, 18432, 129280, first_k_dense_replace=3)
    | {
        "n_routed_experts": 256,
        "n_shared_experts": 1,
        "num_experts_per_tok": 8,
        "moe_intermediate_size": 2048,
    }
    | {"kv_lora_rank": 512, "q_lora_rank": 1536, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64}
    | {"v_head_dim": 128, "quantization_config": {"quant_method": "fp8"}},
    "gpt2": {"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12, "vocab_size": 50257},
}


def config(folder, name, **changes):
    (folder / "config.json").write_text(json.dumps(CONFIGS[name] | changes))
    return folder / "config.json"
