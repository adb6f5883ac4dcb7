"""Turns what follows `bound` into a share of the right window."""

from collections.abc import Callable

from horus_rules.graph.schema import NODES
from horus_rules.lang import ir
from horus_rules.lang.functions.intervals import covered
from horus_rules.lang.ir import Collection, Op, Scalar, Value
from horus_rules.lang.operators import Mistake, scalar
from horus_rules.lang.reads import tables_read
from horus_rules.lang.traversal import free_variables
from horus_rules.lang.types import DURATION, NOTHING, NUMBER, SHARE, Entity


def as_share_of(subject: Scalar) -> Callable[[Value], Scalar]:
    def as_share(value: Value) -> Scalar:
        amount = covered(value) if isinstance(value, Collection) else scalar(value)
        if amount.type == DURATION:
            return Op("/", (amount, _window_for(value, subject)), SHARE)
        if amount.type not in (SHARE, NOTHING):
            hint = "; `x * 100%` makes a share of it" * (amount.type == NUMBER)
            raise Mistake(f"a bound is events, a duration, a share or None, but this is {amount.type}{hint}")
        return amount

    return as_share


def intervals_of(bound: Scalar) -> Collection | None:
    """Where its time lies, as `focus_start` and `focus_end`, if it is all that some events cover."""
    match bound:
        case Op("/", (ir.Aggregate("covered" | "covered_apart", over), ir.Get(_, "window"))):
            return over
    return None


def _window_for(time: Value, subject: Scalar) -> Scalar:
    """A trace is a moment of a server's life, so time in one is no share of the other's window."""
    read = tables_read(time)
    if isinstance(time, Collection):
        read = {b.element.type.table for b in time.branches if isinstance(b.element.type, Entity)} or read
    timed = {table for table in read if table in NODES and NODES[table].is_event}
    traced = {table for table in timed if NODES[table].members.keys() & {"device", "host"}}
    logged = bool(timed and not traced)
    if subject is ir.RUN:
        (servers,) = Collection.of(ir.Scan("servers")).branches
        windows = servers.giving(ir.Get(scalar(servers.element), "window", DURATION))
        whole = ir.Aggregate("sum", Collection((windows,)), DURATION)
        return whole if logged else ir.Get(subject, "window", DURATION)
    if timed and subject not in free_variables(time):
        raise Mistake(
            f"this is time on all of the input, but the window is that of {subject.type}; start from it"
        )
    if (timed and timed == traced) if subject.type == Entity("servers") else logged:
        kind, loop = ("a server's", "servers") if logged else ("a trace's", "devices")
        raise Mistake(
            f"this is {kind} time, but the window is that of {subject.type}; judge `{loop}`, or give a share"
        )
    return ir.Get(subject, "window", DURATION)
