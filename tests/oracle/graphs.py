"""Small random graphs, filled in from the schema. Times are few nanoseconds, so that ties are common."""

from random import Random

import numpy as np

from horus_rules.graph.focus import with_window
from horus_rules.graph.model import Graph, Notes, Numbering
from horus_rules.graph.rows import table_of
from horus_rules.graph.schema import NODES, id_columns
from horus_rules.graph.series import link_series
from horus_rules.graph.window import Window

TEXTS = ("gemm_64x8", "norm", "x'); DROP TABLE kernels; --", 'a"b\\', "é%_{0}", "", "12", "-2.5e1", "nan")
SETTINGS = ("true", "false", "0", "none", "", "256", "norm")
VERSIONS = ("0.9", "0.15.0rc1", "0.15.1", "v1.0", "0.5.10.post1", "main")
CHOICES_USED = 3
OWNERS = ("devices", "hosts", "servers")

_END = 40
_SIZES = {"kernels": 10, "steps": 5, "samples": 6, "spans": 6, "calls": 5, "flags": 4, "dependencies": 5}


def random_graph(random: Random, has_baseline: bool = False) -> Graph:
    sizes = _sizes(random)
    texts = Numbering()
    texts.add_all(TEXTS)
    tables = {}
    for name, size in sizes.items():
        rows = [_row(random, name, sizes) for _ in range(size)]
        for field in NODES[name].fields:  # the compiler folds a column that is the same on every row
            if field.name not in ("start", "end") and random.random() < 0.1:
                rows = [row | {field.name: rows[0][field.name]} for row in rows]
        if NODES[name].is_event:
            rows.sort(key=lambda row: (row.get("device") or 0, row["start"]))
        tables[name] = table = table_of(name, _apart(rows) if name == "gaps" else rows, texts)
        if NODES[name].series:
            link_series(table, NODES[name].series)
    tables["devices"].rank = np.array(random.sample(range(3), sizes["devices"]), int)
    for owners in map(tables.get, OWNERS):
        owners.first, owners.last = np.zeros(len(owners), int), np.full(len(owners), _END)
        owners.serving_start = np.array([random.randrange(12) for _ in owners.first], int)
        owners.serving_end = np.array([random.randrange(25, _END + 1) for _ in owners.first], int)
        owners.serving_reason = np.zeros(len(owners), int)
    window = random.choice([Window("auto"), Window("auto"), Window("all"), Window("range", 8, 30)])
    notes = Notes(engine=random.choice(["vllm", "sglang", None]))
    return with_window(Graph(tables, texts.all(), notes), window, has_baseline)


def _sizes(random):
    sizes = {name: random.randint(2, 3) + _SIZES.get(name, 4) - 3 for name in NODES if name != "run"}
    sizes = {name: random.choices([0, 1, size], [4, 8, 88])[0] for name, size in sizes.items()}
    sizes["devices"] = random.choice([0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3])
    sizes["hosts"], sizes["servers"] = random.choice([1, 1, 2]), random.choice([0, 1, 1, 1, 1, 2, 2])
    return {name: size if sizes.get(_owner(name, sizes), 1) else 0 for name, size in sizes.items()}


def _owner(name, sizes):
    """The table that each event must have an edge into."""
    if name == "steps" and not sizes["devices"]:
        return "hosts"
    return next((each for each in OWNERS if NODES[name].is_event and each[:-1] in id_columns(name)), None)


def _row(random, name, sizes):
    row = {field.name: _value(random, field) for field in NODES[name].fields}
    for column, target in id_columns(name).items():
        size = 2 if column == "collective" else sizes.get(target, len(TEXTS))
        required = target == _owner(name, sizes) and column == target[:-1]
        row[column] = random.randrange(size) if size and (required or random.random() < 0.85) else None
    for column in set(NODES[name].series) - set(id_columns(name)):
        row[column] = int(random.random() < 0.25)
    if NODES[name].is_event:
        row["start"] = random.randrange(0, _END + 1, 2)
        row["end"] = min(row["start"] + random.choice([0, 1, 2, 2, 4, 4, 6, 10, 16]), _END)
    return row


def _value(random, field):
    words = {"text": TEXTS, "setting": SETTINGS, "version": VERSIONS, "choice": field.choices[:CHOICES_USED]}
    if (field.optional or field.unit in words) and random.random() < 0.2:
        return None
    if field.unit in words:
        return random.choice(words[field.unit])
    if field.unit == "bool":
        return random.random() < 0.5
    return random.randrange(5) / (4 if field.unit in ("share", "number", "bandwidth", "rate") else 1)


def _apart(gaps):
    """A device's gaps never overlap."""
    reach = {}
    for gap in gaps:
        gap["start"] = max(gap["start"], reach.get(gap["device"], 0))
        gap["end"] = reach[gap["device"]] = max(gap["start"], gap["end"])
    return gaps
