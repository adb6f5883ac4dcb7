"""Turns what the user named into a list of files, wherever on a cluster they lie."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from horus_rules.cluster import Cluster, Node, NodeLostError
from horus_rules.errors import AbsentError, HorusError, InputError
from horus_rules.ingest.inputs import NO_INPUT, InputFile, Remote, matches, natural_order
from horus_rules.ingest.sightings import Found, Sighting, digest_of, look_for

_EACH_NODE = "*"


@dataclass
class Match:
    """A file or folder that an input names, with what each node has there."""

    name: Path
    where: str | None = None  # what came before a colon
    found: dict[Node, list[Sighting] | InputError] = field(default_factory=dict)

    @property
    def identities(self) -> set[frozenset[object]]:
        """Two names of the same files have one in common."""
        files = [(each, (each.modified, each.head, each.tail)) for _, each in _sightings(self)]
        return {
            frozenset((each.stored, content) for each, content in files),
            frozenset((each.opened, content) for each, content in files),
        }


@dataclass
class _File:
    sighting: Sighting
    nodes: list[Node]
    is_of_one_node: bool

    @property
    def path(self) -> Path:
        return self.sighting.file.path


def find(cluster: Cluster, inputs: Sequence[Path]) -> list[Match]:
    """An input is a path or a pattern. After `NODE:` it is that node's, and after `*:` each node's apart."""
    nodes = cluster.nodes()
    wanted = [(where, path, _base(path)) for where, path in (_parse(each, nodes) for each in inputs)]
    asked = {
        node: {
            number: (path, base)
            for number, (where, path, base) in enumerate(wanted)
            if where in (None, _EACH_NODE, node.name)
        }
        for node in nodes
    }
    seen: list[dict[Node, Found]] = [{} for _ in inputs]
    for job in [cluster.start(node, look_for, [*asked[node].values()]) for node in nodes if asked[node]]:
        with suppress(NodeLostError):  # `lost_with` tells of it
            for number, found in zip(asked[job.node], job.result(), strict=True):
                seen[number][job.node] = found
    matched = [
        match
        for given, (where, *_), found in zip(inputs, wanted, seen, strict=True)
        for match in _matches(where, found) or [Match(given)]
    ]
    for match in matched:
        _digest_lookalikes(cluster, match)
    return matched


def files_of(cluster: Cluster, found: Sequence[Match]) -> list[InputFile]:
    """Each once, however many nodes see it. Paths say the node only if they would be ambiguous without."""
    files = list(_distinct(found, Sighting.is_copy))
    if not files:
        raise HorusError(NO_INPUT)
    if len({each.path for each in files}) == len(files):
        return [_input_file(cluster, each, each.is_of_one_node) for each in files]
    # Each node has a run of its own there, whose small files may well equal another's.
    files = list(_distinct(found, Sighting.is_same_file))
    at_path = Counter(each.path for each in files)
    return [_input_file(cluster, each, len(each.nodes) == 1 or at_path[each.path] > 1) for each in files]


def lost_with(cluster: Cluster, found: Iterable[Match]) -> list[str]:
    """The nodes that have left, unless each input names its node or is on a disk that all share."""
    alive = len(cluster.nodes())

    def is_shared(match: Match) -> bool:
        is_everywhere = sum(isinstance(each, list) for each in match.found.values()) == alive > 1
        return is_everywhere and all(
            len(each.nodes) == alive for each in _distinct([match], Sighting.is_same_file)
        )

    lost = cluster.lost()
    return (
        lost
        if lost and not all(match.where not in (None, _EACH_NODE) or is_shared(match) for match in found)
        else []
    )


def _parse(given: Path, nodes: Sequence[Node]) -> tuple[str | None, Path]:
    for name in (_EACH_NODE, *(node.name for node in nodes)):
        if str(given).startswith(f"{name}:"):
            return name, Path(str(given).removeprefix(f"{name}:"))
    return None, given


def _on(node: Node, path: Path) -> Path:
    return Path(f"{node.name}:{path}")


def _base(path: Path) -> Path:
    """A relative path counts from here if it is here, and otherwise from where Ray runs on each node."""
    return Path.cwd() if os.path.lexists(matches(path)[0]) else Path()


def _matches(where: str | None, seen: dict[Node, Found]) -> list[Match]:
    by_name: dict[Path, Match] = {}
    for node, found in seen.items():
        for path, sightings in found.items():
            name = _on(node, path) if where else path
            by_name.setdefault(name, Match(name, where)).found[node] = sightings
    return [by_name[name] for name in sorted(by_name, key=natural_order)]


def _digest_lookalikes(cluster: Cluster, match: Match) -> None:
    """Files at one path that differ only in their times may be copies, or two ranks' databases."""
    alike = defaultdict(list)
    for node, sightings in match.found.items():
        for each in sightings if isinstance(sightings, list) else ():
            if each.has_a_middle:
                alike[each.opened, each.size, each.head, each.tail].append((node, each))
    for group in (group for group in alike.values() if len({each.modified for _, each in group}) > 1):
        for job, each in [(cluster.start(node, digest_of, each.opened), each) for node, each in group]:
            with suppress(NodeLostError):
                each.whole = job.result()


def _distinct(found: Iterable[Match], is_same: Callable[[Sighting, Sighting], bool]) -> Iterator[_File]:
    known: defaultdict[Path, list[_File]] = defaultdict(list)
    for match in found:
        new = []
        for node, sighting in _sightings(match):
            paths = {sighting.stored, sighting.opened}  # nodes may link one path to different mounts
            alike = (each for path in sorted(paths) for each in known[path])
            if not (same := next((each for each in alike if is_same(each.sighting, sighting)), None)):
                new.append(_File(sighting, [node], match.where is not None))
                for path in paths:
                    known[path].append(new[-1])
            elif node not in same.nodes and sighting.opened == same.sighting.opened:
                same.nodes.append(node)
        yield from sorted(new, key=lambda each: [*map(natural_order, each.path.parts)])


def _sightings(match: Match) -> Iterator[tuple[Node, Sighting]]:
    if not match.found:
        next_step = "Check the path, and give it in full. A node's name is as `ray list nodes` has it."
        raise AbsentError(match.name, "no node that is in the cluster now has a file there", next_step)
    has_files = any(isinstance(each, list) for each in match.found.values())
    for node, sightings in match.found.items():
        if has_files and isinstance(sightings, AbsentError):
            continue
        if isinstance(sightings, InputError):
            raise InputError(_on(node, sightings.path), sightings.cause, sightings.next_step)
        yield from ((node, sighting) for sighting in sightings)


def _input_file(cluster: Cluster, found: _File, names_its_node: bool) -> InputFile:
    sighting, (node, *others) = found.sighting, found.nodes
    path, folder = sighting.file.path, sighting.file.folder
    address = path if others else _on(node, path)
    if names_its_node:
        path, folder = _on(node, path), folder and _on(node, folder)
    fingerprint = repr((sighting, [each.name for each in found.nodes]))
    return InputFile(
        path, folder, Remote(cluster, (node, *others), sighting.opened, address, sighting.size, fingerprint)
    )
