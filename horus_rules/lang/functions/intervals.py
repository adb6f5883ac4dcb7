"""Functions of events in time. An event is a node with a start and an end, or an interval made here."""

from dataclasses import replace

from horus_rules.graph.schema import NODES
from horus_rules.lang import ir
from horus_rules.lang.functions.arranging import pick
from horus_rules.lang.functions.columns import derive, rows_of
from horus_rules.lang.ir import Aggregate, Branch, Collection, Const, Element, Get, Op, Record, Scalar, Value
from horus_rules.lang.operators import Mistake, collection, describe, element, scalar, unify
from horus_rules.lang.types import BOOL, COUNT, DURATION, INTERVAL, STRETCH, Entity, Type

_SAMPLED = (Entity("samples"), Entity("gpu_samples"))


def is_event(one: Element) -> bool:
    return NODES[one.type.table].is_event if isinstance(one.type, Entity) else one.type in (INTERVAL, STRETCH)


def events(value: Value) -> Collection:
    for branch in collection(value).branches:
        if not is_event(branch.element):
            raise Mistake(
                "expected events with a start and an end, such as kernels or gaps, "
                f"but each is {branch.element.type}"
            )
    return collection(value)


def column(event: Element, name: str) -> Scalar:
    """`start`, `end` and `duration`, or one of the columns that `graph.focus` adds."""
    if isinstance(event, Record):
        return scalar(event.fields.get(name) or dict(event.items)[f"${name}"])
    return Get(event, name, COUNT if name in ("lane", "owner") else DURATION)


def is_sampled(event: Element) -> bool:
    return event.sampled if isinstance(event, Record) else event.type in _SAMPLED


def interval_on(owner: Scalar, start: Scalar, end: Scalar, sampled: bool = False) -> Record:
    row = Op("coalesce", (owner,), Entity("owners"))

    def clipped(time: Scalar) -> Scalar:
        return Op(
            "min",
            (Op("max", (time, column(row, "focus_start")), DURATION), column(row, "focus_end")),
            DURATION,
        )

    return _interval(start, end, owner, column(row, "lane"), clipped(start), clipped(end), sampled)


def interval(event: Value, start: Value, end: Value) -> Value:
    if isinstance(event, Collection) or not is_event(event):
        raise Mistake(f"first comes the event whose device it is on, but this is {describe(event)}")
    unify("mix", ir.Var(DURATION), element(start), element(end))
    exists = ir.all_of(ir.known(event), Op("<=", (scalar(start), scalar(end)), BOOL))
    start, end = (
        Op("if", (exists, Op("round", (scalar(t),), DURATION), ir.MISSING), DURATION) for t in (start, end)
    )
    return replace(interval_on(column(event, "owner"), start, end, is_sampled(event)), exists=exists)


def covered(values: Value) -> Scalar:
    over = events(values)
    only, *others = over.branches
    # Gaps never overlap, so their union needs no sort.
    if not others and only.element.type == Entity("gaps") and ir.has_no_repeats(only):
        return Aggregate("covered_apart", _rows(over, "focus_start", "focus_end"), DURATION)
    return Aggregate("covered", _rows(over, "lane", "focus_start", "focus_end"), DURATION)


def longest(values: Value) -> Value:
    by_duration = (
        replace(branch, key=column(branch.element, "duration")) for branch in events(values).branches
    )
    return pick(Collection(tuple(by_duration)), descending=True)


def sweep(operation: str, *sides: Value) -> Value:
    clocks = {is_sampled(branch.element) for side in sides for branch in events(side).branches}
    if len(clocks) > 1:
        raise Mistake(
            "samples may be on another clock than a trace or the recorder, so they cannot be overlaid"
        )
    branches = tuple(
        branch
        for number, side in enumerate(sides)
        for branch in _rows(events(side), "owner", "lane", "focus_start", "focus_end", side=number).branches
    )
    outputs: dict[str, Type] = {"lane": COUNT, "start": DURATION, "stop": DURATION, "home": COUNT}
    generators, found = derive("sweep", Collection(branches), outputs, operation)
    lane, start, end, owner = found.values()
    return Collection((Branch(_interval(start, end, owner, lane, start, end, clocks.pop()), generators),))


def _rows(over: Collection, *names: str, **constants: int) -> Collection:
    same: dict[str, Scalar] = {name: Const(value, COUNT) for name, value in constants.items()}
    return rows_of(over, [{name: column(b.element, name) for name in names} | same for b in over.branches])


def _interval(
    start: Scalar, end: Scalar, owner: Scalar, lane: Scalar, first: Scalar, last: Scalar, sampled: bool
) -> Record:
    fields = {"start": start, "end": end, "duration": Op("-", (end, start), DURATION)}
    hidden = {"$owner": owner, "$lane": lane, "$focus_start": first, "$focus_end": last}
    return Record(tuple((fields | hidden).items()), INTERVAL, sampled=sampled)
