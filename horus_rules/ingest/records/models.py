"""Reads what is known of a model: its `config.json`, and a record of its drafts' acceptance."""

from pathlib import Path

from horus_rules.errors import InputError
from horus_rules.ingest.facts import Facts
from horus_rules.ingest.records.documents import RUN_AGAIN, keys_of, read_documents
from horus_rules.ingest.records.figures import from_counters, stated

_SHAPE = {
    "layers": ("num_hidden_layers", "n_layer", "num_layers", "n_layers"),
    "hidden_size": ("hidden_size", "n_embd", "d_model"),
    "attention_heads": ("num_attention_heads", "n_head", "n_heads"),
    "kv_heads": ("num_key_value_heads", "num_kv_heads", "multi_query_group_num"),
    "head_size": ("head_dim",),
    "vocabulary": ("vocab_size", "padded_vocab_size"),
    "experts": ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"),
    "experts_per_token": ("num_experts_per_tok", "experts_per_token", "moe_topk"),
}
# Where a model of several parts keeps its language model.
_PARTS = ("text_config", "llm_config", "language_config", "thinker_config.text_config")


def recognises_config(head: str) -> bool:
    keys = keys_of(head)
    shaped = {*_SHAPE["layers"], *(part.partition(".")[0] for part in _PARTS)}
    return bool(keys & {"model_type", "architectures"} and keys & shaped)


def read_config(path: Path) -> list[Facts]:
    config = read_documents(path)[0]
    shape = {}
    for figure, keys in _SHAPE.items():
        names = [*(f"{part}.{key}" for part in _PARTS for key in keys), *keys]
        # A list has a value for each layer, and so no one figure.
        shape[figure] = (
            config.number(*(name for name in names if not isinstance(config.get(name), list))) or None
        )
    if not (figures := stated(**shape)):
        raise InputError(
            path, "this config gives none of the model's sizes", "Give the language model's config."
        )
    return [Facts(figures=figures)]


def recognises_acceptance(head: str) -> bool:
    return keys_of(head) >= {"num_drafts", "accepted_per_position"}


def read_acceptance(path: Path) -> list[Facts]:
    record = read_documents(path)[0]
    positions = record.part("accepted_per_position")
    if not positions.fields or not all(position.isdecimal() for position in positions.fields):
        raise InputError(path, "`accepted_per_position` is not a count for each position", RUN_AGAIN)
    counts = {f"accepted_at_{position}": positions.number(position) or 0 for position in positions.fields}
    totals = {"drafts": record.number("num_drafts") or 0, "accepted_tokens": sum(counts.values())}
    return [Facts(figures=from_counters(totals | counts))]
