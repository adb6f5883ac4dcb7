"""Why a flag has its value, or a kernel ran: a walk back through flags, sites and kernels."""

from dataclasses import dataclass

import networkx as nx

from horus_rules.engines.source.kernels import launch_sites
from horus_rules.engines.source.model import Flag, Site, SourceIndex
from horus_rules.errors import HorusError, did_you_mean


@dataclass(frozen=True)
class Step:
    """A site that rewrites the flag or launches the kernel `subject`."""

    subject: str
    site: Site


@dataclass(frozen=True)
class Cause:
    step: Step
    # Each flag that the site depends on, with the sites that can rewrite that flag in turn.
    inputs: list[tuple[Flag, list[Step]]]


@dataclass(frozen=True)
class Explanation:
    name: str
    flag: Flag | None  # None for a kernel
    causes: list[Cause]
    rewrites: list[Step]  # of other flags, under a guard or to a value that reads this one
    launches: list[Step]


def explain(index: SourceIndex, name: str) -> Explanation:
    flags = {flag.name: flag for flag in index.flags}
    # Edges run from cause to effect: a flag, a step that depends on it, that step's subject.
    graph: nx.DiGraph[str | Step] = nx.DiGraph()
    graph.add_nodes_from(flags)
    steps = [Step(flag.name, site) for flag in index.flags for site in flag.rewrites]
    for step in steps + [Step(launch.kernel, launch.site) for launch in index.launches]:
        graph.add_edge(step, step.subject)
        graph.add_edges_from((cause, step) for cause in step.site.depends_on if cause != step.subject)

    def into(subject: str) -> list[Step]:
        return [step for step in graph.predecessors(subject) if isinstance(step, Step)]

    def cause(step: Step) -> Cause:
        inputs = (str(node) for node in graph.predecessors(step))
        return Cause(step, [(flags[node], into(node)) for node in inputs if node in flags])

    if flag := _find_flag(index, name):
        effects = [step for step in graph.successors(flag.name) if isinstance(step, Step)]
        rewrites = [step for step in effects if step.subject in flags]
        launches = [step for step in effects if step.subject not in flags]
        return Explanation(flag.name, flag, list(map(cause, into(flag.name))), rewrites, launches)
    found = launch_sites(index, [name])[0] or [x for x in index.launches if x.kernel.endswith(f"::{name}")]
    if found:
        return Explanation(name, None, [cause(Step(x.kernel, x.site)) for x in found], [], [])
    known = {*flags, *(launch.kernel for launch in index.launches)}
    hint = did_you_mean(name.lstrip("-").replace("-", "_"), known)
    raise HorusError(f"{index.engine}'s source has no flag or kernel launch named `{name}`{hint}")


def _find_flag(index: SourceIndex, name: str) -> Flag | None:
    """By any spelling: `--tp-size`, `tp_size`, `-cc.mode`, `--no-x`, or a nested field's own name."""
    spelled = {spelling: flag for flag in index.flags for spelling in (*flag.options, *flag.aliases)}
    spelled |= {flag.name: flag for flag in index.flags}
    head, dot, rest = name.partition("=")[0].partition(".")
    plain = head.lstrip("-").replace("-", "_")
    group = spelled.get(head) or spelled.get(plain) or spelled.get(plain.removeprefix("no_"))
    if group:
        return spelled.get(group.name + dot + rest.replace("-", "_"))
    nested = [flag for flag in index.flags if flag.name.endswith(f".{plain}{dot}{rest}")]
    if len(nested) > 1:
        raise HorusError(f"`{name}` is in several groups; choose from {', '.join(f.name for f in nested)}")
    return nested[0] if nested else None
