"""The text and the questions, read and checked before any server starts."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from horus_rules.errors import HorusError, InputError
from horus_rules.lab.quality import texts
from horus_rules.lab.quality.options import Quality
from horus_rules.lab.quality.question_file import read_questions
from horus_rules.lab.quality.questions import Drill, Question, drills
from horus_rules.lab.quality.record import digest
from horus_rules.text_files import read_typed

_FEW, _MANY = 3, 7  # characters a token: the least text that is taken for a prompt, and the most
_SIZES = {"prompt_tokens", "output_tokens", "long_tokens", "concurrency", "answer_tokens"}


class Terms(Protocol):
    """All that judging needs of the material, which is none of its text."""

    @property
    def quality(self) -> Quality: ...

    @property
    def fingerprint(self) -> str: ...


@dataclass(frozen=True, repr=False)
class Material:
    quality: Quality
    short: list[str]  # each is cut to its length once a server has made tokens of it
    long: list[str]
    questions: list[Question]
    drills: list[Drill]

    @cached_property
    def fingerprint(self) -> str:
        """Of all that a probe depends on. The margins are not: old probes can be judged by new ones."""
        settings = self.quality.model_dump(include=_SIZES | {"lm_eval_tasks", "lm_eval_command"})
        return digest((settings, self.short, self.long, self.questions, self.drills))


def prepare(quality: Quality) -> Material:
    if quality.lm_eval_tasks and not shutil.which(quality.lm_eval_command[0]):
        raise HorusError(
            f"`{quality.lm_eval_command[0]}` was not found. Install lm-evaluation-harness with "
            "`pip install 'lm-eval[api]' transformers`, or give its path as `lm-eval-command`."
        )
    short, long = _own(quality.text, quality) if quality.text else _built_in(quality)
    questions = read_questions(quality.questions) if quality.questions else []
    made_up = [] if questions else drills(quality.generated_questions, with_long=bool(long))
    return Material(quality, short, long, questions, made_up)


def _built_in(quality: Quality) -> tuple[list[str], list[str]]:
    openings = texts.written()[: quality.prompts]
    openings += [""] * (quality.prompts - len(openings))
    short = [_filled(text, f"short {at}", quality.prompt_tokens) for at, text in enumerate(openings)]
    return short, [_filled("", f"long {at}", quality.long_tokens) for at in range(quality.long_prompts)]


def _own(path: Path, quality: Quality) -> tuple[list[str], list[str]]:
    text = read_typed(path).strip()
    if len(text) < (needed := quality.prompts * quality.prompt_tokens * _FEW):
        raise InputError(
            path,
            f"its {len(text):,} characters are too few for {quality.prompts} prompts of "
            f"{quality.prompt_tokens} tokens",
            f"Give at least {needed:,}, or lower `prompts` or `prompt-tokens`.",
        )
    long = _excerpts(text, quality.long_prompts, quality.long_tokens)
    return (
        _excerpts(text, quality.prompts, quality.prompt_tokens),
        [_filled(each, f"long {at}", quality.long_tokens) for at, each in enumerate(long)],
    )


def _excerpts(text: str, count: int, tokens: int) -> list[str]:
    """Spread evenly, and with no overlap, since each counts as evidence of its own."""
    step = len(text) // max(count, 1)
    return [text[at * step :][: min(step, tokens * _MANY)] for at in range(count)]


def _filled(opening: str, seed: str, tokens: int) -> str:
    return f"{opening}\n\n{texts.made_up(seed, tokens * _MANY - len(opening))}".strip()
