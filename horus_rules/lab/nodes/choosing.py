"""Which of a cluster's nodes take part: those that can run the server, and of them one kind."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from horus_rules.cluster import ClusterError, Node, connect
from horus_rules.errors import HorusError, did_you_mean
from horus_rules.lab.nodes.node_site import NodeSite
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.crew import Crew
from horus_rules.lab.verify.records import Machine
from horus_rules.lab.verify.site import Nodes
from horus_rules.units import counted


@contextmanager
def node_sites(
    nodes: Nodes, bench: Bench, earlier: Collection[Machine], crew: Crew, say: Callable[[str], None]
) -> Iterator[list[NodeSite]]:
    """`earlier` are the machines of the runs that these will be added to."""
    with connect(nodes.address) as cluster, ExitStack() as stack:
        sites = [NodeSite(node, bench, crew.waiting) for node in _named(cluster.nodes(), nodes.names)]
        for site in sites:
            stack.callback(site.close)
        refusals = {site: refusal for site in sites if (refusal := _refusal(site))}
        able = [site for site in sites if site not in refusals]
        wanted = earlier or ([_commonest([site.hardware.machine for site in able])] if able else [])
        for site in able:
            if other := next((each for each in wanted if not site.hardware.machine.is_like(each)), None):
                whose = "the runs so far had" if earlier else "the others have"
                refusals[site] = f"It has {site.hardware.machine.kind}, and {whose} {other.kind}."
        left_out = [f"The node {site.node.name} is left out. {why}" for site, why in refusals.items()]
        if not (chosen := [site for site in able if site not in refusals]):
            step = ["To measure anew on these nodes, use --again, or a new optimize.folder."] * bool(able)
            raise ClusterError("\n".join(["No node can run this.", *left_out, *step]))
        for site, note in zip(refusals, left_out, strict=True):
            site.close()
            say(note)
        names = ", ".join(site.node.name for site in chosen)
        say(f"Using {counted(len(chosen), 'node')} with {chosen[0].hardware.machine.kind}: {names}.")
        yield chosen


def _named(alive: list[Node], names: Sequence[str]) -> list[Node]:
    known = [node.name for node in alive]
    for name in (name for name in names if name not in known):
        raise ClusterError(f"The cluster has no node `{name}`{did_you_mean(name, known)}")
    return [node for node in alive if not names or node.name in names]


def _refusal(site: NodeSite) -> str | None:
    try:
        site.open()
    except HorusError as error:
        return str(error)
    return None


def _commonest(machines: list[Machine]) -> Machine:
    """Among those with a GPU, if any has one."""
    return max(machines, key=lambda each: (bool(each.driver), sum(map(each.is_like, machines))))
