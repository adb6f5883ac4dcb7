"""Reads what is known of a model: its `config.json`, and a record of its drafts' acceptance."""

import os
from pathlib import Path

from horus_rules.errors import InputError
from horus_rules.graph.architecture import Architecture
from horus_rules.ingest.facts import Facts
from horus_rules.ingest.inputs import list_inputs
from horus_rules.ingest.records.documents import RUN_AGAIN, keys_of, read_documents
from horus_rules.ingest.records.figures import from_counters, stated
from horus_rules.ingest.records.model_config import KEYS, PARTS, ModelConfig
from horus_rules.ingest.records.text import read_head

_STATED = (
    *("layers", "hidden_size", "attention_heads", "kv_heads", "head_size"),
    *("vocabulary", "experts", "experts_per_token"),
)


def recognises_config(head: str) -> bool:
    keys = keys_of(head)
    shaped = {*KEYS["layers"], *(part.partition(".")[0] for part in PARTS)}
    return bool(keys & {"model_type", "architectures"} and keys & shaped)


def read_config(path: Path) -> list[Facts]:
    config = ModelConfig(read_documents(path)[0])
    if not (figures := stated(**{name: config.size(name) or None for name in _STATED})):
        raise InputError(
            path, "this config gives none of the model's sizes", "Give the language model's config."
        )
    return [Facts(model_class=config.model_class, architecture=config.architecture(), figures=figures)]


def read_architecture(path: Path) -> Architecture:
    """From a config, or from the model's folder."""
    (file,) = list_inputs([path / "config.json" if os.path.isdir(path) else path])  # noqa: PTH112
    next_step = "Give the config.json of a decoder-only language model."
    if not recognises_config(read_head(file.path)):
        raise InputError(file.path, "this is not a model's config", next_step)
    if architecture := read_config(file.path)[0].architecture:
        return architecture
    raise InputError(
        file.path, "the config lacks some of a decoder's layers, widths, heads or vocabulary", next_step
    )


def recognises_acceptance(head: str) -> bool:
    return keys_of(head) >= {"num_drafts", "accepted_per_position"}


def read_acceptance(path: Path) -> list[Facts]:
    record = read_documents(path)[0]
    positions = record.part("accepted_per_position")
    if not positions.fields or not all(position.isdecimal() for position in positions.fields):
        raise InputError(path, "`accepted_per_position` is not a count for each position", RUN_AGAIN)
    counts = {f"accepted_at:{position}": positions.number(position) or 0 for position in positions.fields}
    totals = {"drafts": record.number("num_drafts") or 0, "accepted_tokens": sum(counts.values())}
    return [Facts(figures=from_counters(totals | counts))]
