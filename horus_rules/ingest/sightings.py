"""What one node of a cluster has under the paths that the user named."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from horus_rules.errors import AbsentError, InputError
from horus_rules.ingest.inputs import InputFile, list_inputs, matches

_END = 16 * 1024  # bytes read from each end of a file


@dataclass
class Sighting:
    file: InputFile  # as the user would name it
    opened: Path  # as the node does
    stored: Path  # with links resolved
    size: int
    inode: int
    modified: int
    changed: int
    head: bytes  # digests
    tail: bytes
    whole: bytes | None = None  # taken only where the ends leave a doubt

    def is_same_file(self, other: "Sighting") -> bool:
        """Of two at one path on two nodes: a shared disk's file, which may have grown meanwhile."""
        if self.size != other.size:
            return (self.inode, self.head) == (other.inode, other.head)
        return (self.modified, self.head, self.tail) == (other.modified, other.head, other.tail)

    def is_copy(self, other: "Sighting") -> bool:
        """The same file, or one with the same content, such as each node's copy of a config."""
        is_equal = (self.size, self.head, self.tail) == (other.size, other.head, other.tail)
        is_sure = not self.has_a_middle or (self.whole is not None and self.whole == other.whole)
        return self.is_same_file(other) or (is_equal and is_sure)

    @property
    def has_a_middle(self) -> bool:
        return self.size > 2 * _END


Found = dict[Path, list[Sighting] | InputError]  # for each match of a pattern


def look_for(wanted: Sequence[tuple[Path, Path]]) -> list[Found]:
    """Each is a path or a pattern, and the folder that it counts from."""
    return [
        {match: found for match in matches(pattern, base) if (found := _look(match, base))}
        for pattern, base in wanted
    ]


def digest_of(path: Path) -> bytes | None:
    with suppress(OSError), path.open("rb") as content:  # reading it will tell what is wrong
        return hashlib.file_digest(content, "sha256").digest()
    return None


def _look(named: Path, base: Path) -> list[Sighting] | InputError:
    try:
        return [_sighting(file, named, base) for file in list_inputs([base / named])]
    except AbsentError as error:
        return error if os.path.lexists(base / named) else []
    except InputError as error:
        return error
    except OSError as error:
        unreadable = Path(error.filename or named)
        return InputError(unreadable, f"cannot be read ({error.strerror})", "Check it and its permissions.")


def _sighting(file: InputFile, named: Path, base: Path) -> Sighting:
    with file.path.open("rb") as content:
        stat = os.fstat(content.fileno())  # opening makes NFS refresh it
        head = content.read(_END)
        content.seek(max(stat.st_size - _END, 0))
        tail = content.read(_END)
    return Sighting(
        InputFile(named / file.path.relative_to(base / named), file.folder and named),
        file.path,
        file.path.resolve(),
        stat.st_size,
        stat.st_ino,
        stat.st_mtime_ns,
        stat.st_ctime_ns,
        *(hashlib.sha256(end).digest() for end in (head, tail)),
    )
