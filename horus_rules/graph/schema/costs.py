"""The nodes that a cost is worked out from: the GPU's ceilings and the model's shape."""

from horus_rules.graph.architecture import PRECISIONS
from horus_rules.graph.members import Field, Node

HARDWARE = Node(
    "Hardware",
    "hardware",
    "A kind of GPU that the input names, with its published peaks from [a hardware file](costs.md#hardware).",
    Field("key", "text", "Its key in that file."),
    Field("name", "text", "Its product name."),
    Field("vendor", "text", "`nvidia` or `amd`."),
    Field("architecture", "text", "Its generation, such as `ampere`, `hopper`, `blackwell` or `cdna3`."),
    Field("compute_capability", "number", "NVIDIA's number for it, such as 8.9.", optional=True),
    Field("memory", "bytes", "Its memory."),
    Field("memory_bandwidth", "bandwidth", "The peak of that memory."),
    Field("bf16_flops", "rate", "The dense peak in BF16 or FP16, in operations a second."),
    *(
        Field(f"{name}_flops", "rate", f"The same in {name.upper()}; missing if it has none.", optional=True)
        for name in ("fp8", "int8", "fp4")
    ),
    Field("link", "choice", "How it reaches its peers.", choices=("nvlink", "infinity_fabric", "pcie")),
    Field("link_bandwidth", "bandwidth", "The peak of all those links, in one direction.", optional=True),
    *(
        Field(f"{name}_efficiency", "share", f"The share of the {name} peak that is assumed within reach.")
        for name in ("memory", "compute", "link")
    ),
    Field("collective_latency", "duration", "The time assumed for one small collective."),
    Field("storage_bandwidth", "bandwidth", "The rate at which weights are assumed to load."),
    Field("source", "text", "Where the peaks are from."),
    label="name",
    evidence="hardware",
)
MODEL = Node(
    "Model",
    "models",
    "The model of one server. Its shape is known only from its `config.json`, and a size that does not apply "
    "is then 0. A log alone gives its name, precisions and bytes.",
    Field("name", "text", "Its class, such as `LlamaForCausalLM`."),
    Field("has_shape", "bool", "Whether a config gave its shape."),
    *(
        Field(name, "count", doc, optional=True)
        for name, doc in (
            ("layers", "Decoder layers."),
            ("hidden_size", "The width of the hidden state."),
            ("attention_heads", "Query heads in a layer."),
            ("kv_heads", "Key and value heads in a layer; 1 with latent attention (MLA)."),
            ("head_size", "The width of a query or key head."),
            ("value_head_size", "The width of a value head."),
            ("intermediate_size", "The width of a dense MLP."),
            ("vocabulary", "Tokens in the vocabulary."),
            ("attention_layers", "Layers with a KV cache."),
            ("sliding_layers", "Those of them that attend to a window, a chunk or a selection only."),
            ("sliding_window", "The most tokens that those attend to."),
            ("linear_layers", "Mamba or linear-attention layers, which make it a hybrid."),
            ("dense_layers", "Layers with a dense MLP."),
            ("moe_layers", "Layers with experts."),
            ("experts", "Routed experts in such a layer."),
            ("experts_per_token", "Routed experts that a token goes to."),
            ("expert_size", "The width of one."),
            ("shared_expert_size", "The width of a layer's shared experts together."),
            ("kv_lora_rank", "The width of MLA's cached latent; above 0 means MLA."),
            ("q_lora_rank", "The width of MLA's query latent."),
            ("rope_head_size", "The part of an MLA head that carries the position."),
        )
    ),
    Field("gated", "bool", "Whether an MLP has a gate, and so three matrices."),
    Field("tied_embeddings", "bool", "Whether the head is the embedding."),
    *(
        Field(name, "choice", doc, choices=PRECISIONS)
        for name, doc in (
            ("precision", "Of activations, and of weights that are not quantised."),
            ("weight_precision", "Of the MLPs' and experts' weights."),
            ("attention_precision", "Of the attention projections' weights."),
            ("matmul_precision", "What quantised weights are multiplied in, on a GPU that can."),
            ("kv_precision", "Of the KV cache."),
        )
    ),
    *(
        Field(name, "bytes", doc, optional=True)
        for name, doc in (
            ("weight_bytes", "One copy of its weights: by its shape, else by what its GPUs loaded."),
            ("active_weight_bytes", "The weights that one token is multiplied by."),
            ("kv_bytes_per_token", "One copy of a token's KV cache, over all layers."),
            ("gpu_weight_bytes", "The weights on one GPU: by its shape and split, else as logged."),
            ("gpu_kv_bytes_per_token", "A token's KV cache on one GPU, likewise."),
        )
    ),
    label="name",
    evidence="model",
)

NODES = (HARDWARE, MODEL)
