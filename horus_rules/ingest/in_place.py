"""Reads files where they lie: in this process, or on the nodes of a cluster that have them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar, cast

from horus_rules.cluster import ClusterError
from horus_rules.cluster.spread import Call, spread
from horus_rules.errors import ForeignFileError, HorusError, InputError
from horus_rules.ingest.inputs import InputFile

Result = TypeVar("Result")


def read_each(reads: Sequence[tuple[InputFile, Callable[[Path], Result]]]) -> Iterator[Result | None]:
    """In order. None stands for a file of no known kind that was only found in a folder."""
    remote = [(file.remote, read) for file, read in reads if file.remote]
    calls = [Call(home.nodes, partial(_attempt, read, home.path)) for home, read in remote]
    here = (_attempt(read, file.path) for file, read in reads)
    with closing(spread(remote[0][0].cluster, calls) if remote else here) as outcomes:
        for (file, _), outcome in zip(reads, outcomes, strict=True):
            if isinstance(outcome, ForeignFileError) and file.folder:
                yield None
            elif isinstance(outcome, HorusError):
                raise _naming(file, outcome)
            else:
                yield outcome


def read_one(file: InputFile, read: Callable[[Path], Result]) -> Result:
    (result,) = read_each([(replace(file, folder=None), read)])
    return cast(Result, result)


def _attempt(read: Callable[[Path], Result], path: Path) -> Result | InputError:
    try:
        return read(path)
    except InputError as error:
        return error


def _naming(file: InputFile, error: HorusError) -> HorusError:
    if isinstance(error, ClusterError):
        return ClusterError(f"{file.path} could not be read. {error}")
    if isinstance(error, InputError) and file.remote:
        error.path = file.remote.address
    elif file.remote:  # such as a full disk, which is the node's and not ours
        return HorusError(f"{file.remote.address} could not be read. {error}")
    return error
