"""Completes the described devices, hosts and servers: who belongs to whom, their periods and hardware."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from horus_rules.authoring.testing.defaults import architecture, catalogue, hardware_values
from horus_rules.authoring.testing.draft import Draft
from horus_rules.graph.architecture import Layout
from horus_rules.graph.intervals import LATEST
from horus_rules.graph.schema import NODES
from horus_rules.graph.table import MISSING, follow, reduce_by
from horus_rules.ingest.facts import Facts
from horus_rules.ingest.server.grouping import Record, Server
from horus_rules.ingest.server.models import layout_of

_SITE_COLUMNS = {"declares": "declared", "reads": "read", "rewrites": "rewritten"}


def link_owners(draft: Draft) -> None:
    """What is outside every server belongs to the first, if there is one."""
    recorded = (f.name for f in NODES["steps"].fields if f.evidence == "recorder")
    if not len(draft["servers"]) and any(draft.given("steps", name).any() for name in recorded):
        draft.append("servers", 1)
    devices, hosts, steps = draft["devices"], draft["hosts"], draft["steps"]
    if len(draft["servers"]):
        hosts.server = hosts.server.clip(0)
    steps.server = follow(hosts.server, steps.host)
    stated = devices.rank[draft.given("devices", "rank")]
    free = np.setdiff1d(np.arange(len(devices)), stated)
    devices.rank[~draft.given("devices", "rank")] = free[: len(devices) - len(stated)]
    for name in ("hosts", "servers"):
        draft.fill(name, "name", draft.texts.add_all(f"{name[:-1]}-{n}" for n in range(len(draft[name]))))


def set_periods(draft: Draft) -> None:
    """From an owner's first event to its last, or for as long as its `window` says."""
    for name, edge in (("devices", "device"), ("hosts", "host"), ("servers", "server")):
        owners = draft[name]
        first, last = np.full(len(owners), LATEST), np.zeros(len(owners), np.int64)
        for table in (draft[t] for t, node in NODES.items() if node.is_event and edge in node.members):
            if name != "servers" or "host" not in table.columns:
                keys = table.columns[edge]
                first = np.minimum(first, reduce_by(np.minimum, keys, table.start, len(owners), LATEST))
                last = np.maximum(last, reduce_by(np.maximum, keys, table.end, len(owners)))
        stated = draft.given(name, "window")
        owners.first = owners.serving_start = first = np.where(stated | (first == LATEST), 0, first)
        owners.serving_end = np.where(stated, owners.window, last)
        owners.last = np.maximum(last, owners.serving_end)
        owners.serving_reason = np.full(len(owners), draft.texts.add("all that the test describes"))


def add_hardware(draft: Draft, run: dict[str, Any]) -> None:
    """A device has its own, else that of its name, else its server's, else the first described."""
    devices, servers, texts = draft["devices"], draft["servers"], draft.texts.all()
    ids = {values.get("key"): number for number, values in enumerate(draft.values("hardware"))}
    owned = {*devices.hardware.tolist(), *servers.hardware.tolist()}
    shared = next((number for number in range(len(draft["hardware"])) if number not in owned), MISSING)

    def named(name: str | None) -> int:
        if not name or not (gpu := catalogue().find(name)):
            return MISSING
        if gpu.key not in ids:
            (ids[gpu.key],) = draft.append("hardware", 1)
            draft.fill_row("hardware", ids[gpu.key], hardware_values(gpu))
        return ids[gpu.key]

    def first_known(*numbers: int) -> int:
        return next((number for number in numbers if number != MISSING), MISSING)

    shared, server_of = first_known(shared, named(run.get("gpu"))), draft["hosts"].server[devices.host]
    of_server = follow(servers.hardware, server_of)
    by_name = (named(None if name == MISSING else texts[name]) for name in devices.name)
    choices = zip(devices.hardware, by_name, of_server, strict=True)
    draft.fill("devices", "hardware", np.array([first_known(*each, shared) for each in choices], np.int64))
    own = [first_known(h, *devices.hardware[server_of == n], shared) for n, h in enumerate(servers.hardware)]
    draft.fill("servers", "hardware", np.array(own, np.int64))
    product = follow(draft["hardware"].name, devices.hardware)
    draft.fill("devices", "name", draft.texts.add(run["gpu"]) if run.get("gpu") else product)


def describe_servers(draft: Draft, run: dict[str, Any]) -> None:
    servers, flags, models, samples = (draft[name] for name in ("servers", "flags", "models", "samples"))
    for number, whose in reversed(list(enumerate(draft.enclosing("models", "servers")))):
        servers.architecture[whose] = number
    for number, given in enumerate([*draft.values("servers"), {}][: len(servers)]):
        own = (
            flag for flag, whose in zip(draft.values("flags"), flags.server, strict=True) if whose == number
        )
        settings = {flag.get("name", ""): flag.get("effective") or flag.get("requested") for flag in own}
        model = servers.architecture[number]
        shape = None if model == MISSING else architecture(draft.values("models")[model])
        found = {name: given.get(name, run.get(name)) for name in ("engine", "version")}
        traced = int((draft["hosts"].server[draft["devices"].host] == number).sum())
        layout = _layout(given, settings, Facts(engine=found["engine"], architecture=shape), traced)
        replicas = len(np.unique(samples.replica[samples.server == number])) or 1
        gpus = layout.attention_tp * layout.pp * layout.dp
        draft.fill_row("servers", number, found | asdict(layout) | {"gpus": gpus, "replicas": replicas})
        if shape:
            sizes = {
                "gpu_weight_bytes": round(shape.weight_bytes(layout)),
                "gpu_kv_bytes_per_token": round(shape.kv_bytes(1, layout)),
            }
            draft.fill_row("models", model, sizes)
    draft.fill("servers", "model", follow(models.name, servers.architecture))


def _layout(given: dict[str, Any], settings: dict[str, Any], facts: Facts, traced: int) -> Layout:
    """By its own widths and its flags. With neither, its GPUs are one tensor-parallel group."""
    spellings = {"tp": "tp_size", "pp": "pp_size", "dp": "dp_size", "ep": "ep_size"}
    stated = {flag: str(given[width]) for width, flag in spellings.items() if given.get(width)}
    found = layout_of(Server("", None, [Record(Path(), "", facts)]), settings | stated)
    width = given.get("gpus") or traced or 1
    own = {name: given[name] for name in asdict(Layout()) if given.get(name)}
    return Layout(**asdict(found or Layout(tp=width, attention_tp=width)) | own)


def link_sites(draft: Draft) -> None:
    """A site is joined to a flag by its name."""
    sites, dependencies, texts = draft["sites"], draft["dependencies"], draft.texts.all()
    for kind, column in _SITE_COLUMNS.items():
        is_kind = np.array([values.get("kind") == kind for values in draft.values("sites")], bool)
        sites.columns[column] = np.where(is_kind, sites.name, MISSING)
    ends = (follow(draft["flags"].name, ids) for ids in (dependencies.cause, dependencies.effect))
    pairs = zip(*ends, strict=True)
    names = (None if MISSING in pair else " -> ".join(texts[name] for name in pair) for pair in pairs)
    draft.fill("dependencies", "name", draft.texts.add_all(names))
