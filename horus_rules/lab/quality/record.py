"""What one server gave. Notebooks keep these for ever, so a change of meaning needs a new version."""

import hashlib
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from horus_rules.engines.scoring import TOP, Position
from horus_rules.lab.statistics import Arm
from horus_rules.lab.stored import Record

Floats = NDArray[np.float64]
_FLOOR = -100.0  # engines write -9999 or -3e38 for a token that cannot come


class Scores(Record):
    """Consecutive positions of one sequence. A row is the token that stood there, then the likeliest few."""

    prompt: str  # a digest of the prompt's tokens
    sequence: str  # and of those with the generated ones
    is_long: bool
    ids: bytes  # 32-bit, scrambled with a key that only the prompt gives, so that the text cannot be read off
    logprobs: bytes  # 32-bit floats

    @classmethod
    def of(cls, prompt: Sequence[int], output: Sequence[int], is_long: bool, rows: list[Position]) -> Self:
        tops = [sorted(row.top.items(), key=lambda item: -(item[1] or 0))[:TOP] for row in rows]
        pairs = [[(row.token, row.logprob), *top] for row, top in zip(rows, tops, strict=True)]
        table = np.array(pairs, dtype=np.float64).reshape(len(rows), 1 + TOP, 2)
        return cls(
            prompt=digest(prompt),
            sequence=digest([*prompt, *output]),
            is_long=is_long,
            ids=(table[..., 0].astype("<u4") ^ _key(prompt, len(rows))).tobytes(),
            logprobs=np.maximum(table[..., 1], _FLOOR).astype("<f4").tobytes(),
        )

    @property
    def labels(self) -> NDArray[np.uint32]:
        """Equal where the tokens are, between any two scorings of one position."""
        return np.frombuffer(self.ids, "<u4").reshape(-1, 1 + TOP)

    @property
    def values(self) -> Floats:
        return np.frombuffer(self.logprobs, "<f4").reshape(-1, 1 + TOP).astype(np.float64)

    def tokens(self, prompt: Sequence[int]) -> list[int]:
        return list((self.labels ^ _key(prompt, len(self.labels)))[:, 0].tolist())


class Marks(Record):
    """How one set of questions was answered."""

    name: str
    questions: str  # their digest
    right: str  # a 1 or a 0 for each
    lucky: float = 0  # how many a blind guess among the choices would get


class Probe(Record):
    version: Literal[1] = 1
    arm: Arm
    fingerprint: str  # of the material
    concurrency: int
    long_tokens: int  # as cut to fit
    prefill: tuple[Scores, ...]  # of the prompts
    decode: tuple[Scores, ...] = ()  # of what this server generated after them
    rescored: tuple[Scores, ...] = ()  # of what earlier servers generated, by prefill
    marks: tuple[Marks, ...] = ()


def digest(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]


def _key(prompt: Sequence[int], rows: int) -> NDArray[np.uint32]:
    stream = hashlib.shake_256(np.array(prompt, "<u4").tobytes()).digest(4 * rows)
    return np.frombuffer(stream, "<u4")[:, None]
