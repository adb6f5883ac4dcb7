"""Fills a rule's remedy in with the input's values, for the engine and the release at hand."""

from dataclasses import dataclass
from typing import Any

from horus_rules.diagnose import report
from horus_rules.diagnose.analysis import Subject
from horus_rules.engines.flags import names_of, spell, translate
from horus_rules.graph.model import Graph
from horus_rules.lang.declarations import FlagChange, Remedy
from horus_rules.lang.ir import Collection
from horus_rules.lang.types import Entity

_SWITCH = {"true": True, "false": False}


@dataclass(frozen=True)
class _Flag:
    requested: str | None = None
    effective: str | None = None
    option: str | None = None


class _NoSuchFlag(Exception):
    pass


def fill_in(remedy: Remedy, subject: Subject) -> report.Remedy | None:
    """None where its guard fails, or it has nothing to change on this engine."""
    engine = subject.analysis.graph.notes.engine
    if not subject.holds(remedy.when):
        return None
    try:
        made = [_change(each, subject) for each in remedy.changes if engine in (None, each.engine)]
    except _NoSuchFlag:
        return None
    changes = [change for change in made if change]
    patches = [
        report.Patch(engine=patch.engine, file=patch.file, old=patch.old, new=patch.new)
        for patch in remedy.patches
        if engine in (None, patch.engine)
    ]
    kernel = None
    if template := remedy.kernel:
        arguments = dict(zip(template.arguments, subject.values(*template.arguments.values()), strict=True))
        kernel = report.KernelTemplate(template=template.name, arguments=arguments)
    if (remedy.changes or remedy.patches) and not (changes or patches or kernel):
        return None
    cost, why = remedy.cost or ("high" if kernel else "low" if changes and not patches else "medium", None)
    messages = {"advice": remedy.advice, "risk": remedy.risk, "cost_note": why, "rollback": remedy.rollback}
    texts = {name: subject.text(message) if message else None for name, message in messages.items()}
    return report.Remedy.model_validate(
        texts
        | {"name": remedy.name, "changes": changes, "patches": patches, "kernel": kernel, "cost": cost}
        | {"watch": remedy.watch and report.Watch(metric=remedy.watch[0], direction=remedy.watch[1])}
        | {"rollback": texts["rollback"] or _rollback(changes, bool(patches or kernel))}
        | {"answers": remedy.answers or "unknown"}
    )


def _change(change: FlagChange, subject: Subject) -> report.Change | None:
    """None where its value is missing, or is the one in effect."""
    graph, value = subject.analysis.graph, _tidy(subject.values(change.value)[0]) if change.value else None
    if change.action == "set" and value is None:
        return None
    flags, declared = _flags(subject), _declared(graph, change.engine)
    given = [name for name in names_of(change.engine, change.flag) if flags.get(name, _Flag()).requested]
    version = graph.text(graph["run"].version[0]) if graph.notes.engine else None
    found = translate(change.engine, change.flag, value, version, declared)
    if not found:
        if declared is not None:
            where = f"{change.place.source.name}:{change.place.line}"
            subject.analysis.warnings.append(
                f"This engine has no `{change.flag}`, so the remedy at {where} is left out."
            )
        raise _NoSuchFlag
    name, value = (given[0], None) if given and change.action == "unset" else found
    flag = flags.get(name, _Flag())
    spelling = spell(name, value, flag.option)
    if change.action == "set" and _as_typed(name, flag.effective or flag.requested, flag) == spelling:
        return None
    return report.Change.model_validate(
        {"engine": change.engine, "action": change.action, "flag": name, "value": value, "spelling": spelling}
        | {"search": _search(change, subject), "before": _as_typed(name, flag.requested, flag)}
    )


def _tidy(value: Any) -> Any:
    """Arithmetic gives 64.0 and 0.30000000000000004, where a person would type 64 and 0.3."""
    if not isinstance(value, float):
        return value
    short = round(value, 4) if abs(value) >= 0.1 else float(f"{value:.4g}")
    return int(short) if short.is_integer() else short


def _as_typed(name: str, value: str | None, flag: _Flag) -> str | None:
    return None if value is None else spell(name, _SWITCH.get(value, value), flag.option)


def _search(change: FlagChange, subject: Subject) -> report.Search | None:
    if isinstance(change.search, Collection):
        (choices,) = subject.values(change.search)
        return report.Search(choices=list(dict.fromkeys(map(_tidy, choices)))) if choices else None
    low, high = map(_tidy, subject.values(*change.search)) if change.search else (None, None)
    return None if low is None or high is None or low >= high else report.Search(low=low, high=high)


def _flags(subject: Subject) -> dict[str, _Flag]:
    """Those of its server, or else of the first that has each."""
    graph = subject.analysis.graph
    flags = graph["flags"]
    if subject.rows.element.type == Entity("servers"):
        flags = flags[flags.server == subject.row_id]
    rows = zip(flags.name, flags.requested, flags.effective, flags.option, strict=True)
    return {graph.texts[name]: _Flag(*map(graph.text, values)) for name, *values in reversed([*rows])}


def _declared(graph: Graph, engine: str) -> set[str] | None:
    if graph.notes.source_engine != engine:
        return None
    return {name for code in graph["sites"].declared if (name := graph.text(code))}


def _rollback(changes: list[report.Change], adds_code: bool) -> str:
    if adds_code or not changes:
        return "Restart on the engine's own code." if adds_code else "Undo the change, and restart."
    if len({change.engine for change in changes}) > 1:
        return "Restart with the old command."
    steps = [
        f"with {change.before or change.spelling} again"
        if change.before or change.action == "unset"
        else f"without {change.spelling}"
        for change in changes
    ]
    return f"Restart {', and '.join(steps)}."
