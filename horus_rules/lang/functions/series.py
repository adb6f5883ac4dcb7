"""Functions that find stretches among nodes that follow one another by `next`."""

import re
from dataclasses import replace
from string import ascii_letters

from horus_rules.graph.schema import NODES
from horus_rules.lang.functions.arranging import is_keyed, keys_of
from horus_rules.lang.functions.columns import derive, rows_of
from horus_rules.lang.functions.intervals import column, interval_on, is_sampled
from horus_rules.lang.functions.scalars import re2_fault
from horus_rules.lang.ir import Branch, Collection, Const, Get, Op, Record, Scalar, Value
from horus_rules.lang.operators import Mistake, check_choice, collection, element_type, scalar, text
from horus_rules.lang.traversal import fresh
from horus_rules.lang.types import BOOL, COUNT, DURATION, STRETCH, TEXT, Entity, Text, Type

_WORD = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_OTHER = Const("_", TEXT)


def stretches(values: Value) -> Value:
    over = collection(values)
    return _stretches(
        "stretches", over, keys_of(over).of_branch if is_keyed(over) else [{}] * len(over.branches)
    )


def sequences(values: Value, pattern: Value) -> Value:
    """Spells each element as a letter, so that a regular expression finds the stretches."""
    if not is_keyed(values) or not isinstance(pattern, Const) or not isinstance(pattern.value, str):
        raise Mistake('write `sequences(k for k in kernels by k.family, "norm quant? gemm")`')
    over, words = collection(values), list(dict.fromkeys(_WORD.findall(pattern.value)))
    if len(words) > len(ascii_letters):
        raise Mistake(f"a pattern can name at most {len(ascii_letters)} keys")
    letters = dict(zip(words, ascii_letters, strict=False))
    spelled = re.sub(r"\s", "", _WORD.sub(lambda word: letters[word[0]], pattern.value))
    _check_pattern(spelled)
    columns = [{"letter": _letter(text(branch.key or branch.element), letters)} for branch in over.branches]
    return _stretches("sequences", over, columns, spelled)


def _check_pattern(spelled: str) -> None:
    plain = re.fullmatch(r"(?:[a-zA-Z.|*+?)]|\((?!\?)|\[\^?[a-zA-Z]+\]|\{[0-9]+(?:,[0-9]*)?\})+", spelled)
    if not plain or re2_fault(spelled):
        raise Mistake("a pattern is made of keys, `.`, `|`, `*`, `+`, `?`, `{2,4}`, `(a b)` and `[^a b]`")
    if re.fullmatch(spelled, ""):
        raise Mistake("the pattern also matches nothing at all; make one of its keys required")


def _letter(key: Scalar, letters: dict[str, str]) -> Scalar:
    letter: Scalar = _OTHER
    for word, own in letters.items():
        check_choice(word, key.type.choices if isinstance(key.type, Text) else ())
        letter = Op("if", (Op("==", (key, Const(word, TEXT)), BOOL), Const(own, TEXT), letter), TEXT)
    return letter


def _stretches(operation: str, over: Collection, more: list[dict[str, Scalar]], *options: str) -> Collection:
    kind = element_type(over)
    if not (isinstance(kind, Entity) and NODES[kind.table].series):
        ordered = ", ".join(table for table, node in NODES.items() if node.series)
        raise Mistake(f"stretches are made of {ordered}, but each of these is {kind}")
    nodes = [scalar(branch.element) for branch in over.branches]
    links = [
        {"item": node, "next": Get(node, "next", kind)}
        | {f"series_{name}": Get(node, name, COUNT) for name in NODES[kind.table].series}
        for node in nodes
    ]
    generators, member = derive(operation, rows_of(over, links, more), {"item": kind, "head": kind}, *options)
    item = member["item"]
    timed = Record.of(**member, start=column(item, "start"), stop=column(item, "end"))
    outputs: dict[str, Type] = {
        "head": kind,
        "tail": kind,
        "count": COUNT,
        "start": DURATION,
        "stop": DURATION,
    }
    spans, found = derive("spans", Collection((Branch(timed, generators),)), outputs)

    first = found["head"]
    items = Collection((Branch(item, generators, (Op("==", (member["head"], first), BOOL),)),))
    fields = Record.of(first=first, last=found["tail"], count=found["count"], items=fresh(items))
    interval = interval_on(column(first, "owner"), found["start"], found["stop"], is_sampled(first))
    return Collection((Branch(replace(interval, items=fields.items + interval.items, type=STRETCH), spans),))
