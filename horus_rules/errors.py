"""Errors that the user can act on. The command line prints them without a traceback and exits 2."""

import difflib
from collections.abc import Iterable
from pathlib import Path


class HorusError(Exception):
    """Something that the user gave us cannot be used."""


class InputError(HorusError):
    """A file cannot be read: which one, why, and what to do next."""

    def __init__(self, path: Path, cause: str, next_step: str) -> None:
        super().__init__(path, cause, next_step)
        self.path, self.cause, self.next_step = path, cause, next_step

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}{'' if self.cause.endswith('?') else '.'} {self.next_step}"


class AbsentError(InputError):
    """Nothing is at the path, or only an empty folder. Another node of a cluster may have it."""


class ForeignFileError(InputError):
    """The file is of no kind that we read. In a folder it is skipped, where a damaged trace is an error."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            path,
            cause,
            "Give an Nsight Systems or PyTorch profiler trace, a capture folder, or a server's log, "
            "metrics or benchmark results, plain, gzip or zstd.",
        )

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.path, self.cause)


class CutShortError(InputError):
    """The file stops too soon. A reader that can trust what came before it catches this."""

    @property
    def warning(self) -> str:
        return f"Only the lines before a cut were read: {self.cause}."


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown word: the closest known one, or the list if it is short."""
    names = sorted(known)
    if close := difflib.get_close_matches(word, names, n=1):
        return f"; did you mean `{close[0]}`?"
    return f"; choose from {', '.join(names)}" if 0 < len(names) <= 40 else ""
