"""Takes one probe of a running server."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from horus_rules.errors import HorusError
from horus_rules.lab.quality.harness import run_task
from horus_rules.lab.quality.material import Material
from horus_rules.lab.quality.questions import Drill, Question
from horus_rules.lab.quality.record import Marks, Probe, Scores, digest
from horus_rules.lab.quality.roles import cast
from horus_rules.lab.statistics import Arm

if TYPE_CHECKING:
    from horus_rules.lab.capture.server import Server
    from horus_rules.lab.quality.client import Client

T = TypeVar("T")
R = TypeVar("R")
_SPARE = 8  # tokens of the context that engines keep for themselves


@dataclass(frozen=True)
class _Prompt:
    tokens: list[int]
    scored: int  # how many, at its end
    is_long: bool


async def probe(
    server: "Server",
    engine: str,
    arm: Arm,
    material: Material,
    earlier: Sequence[Probe],
    timeout: float,
    progress: Callable[[float], None],
) -> Probe:
    """`timeout` is in seconds, for each request. `progress` is told the share that is done."""
    from horus_rules.lab.quality.client import Client  # aiohttp is slow to import

    earlier = [each for each in earlier if each.fingerprint == material.fingerprint]
    client, roles = await Client.of(server, engine, timeout), cast(earlier)
    long_tokens = min([_fitting(material, client.context), *(each.long_tokens for each in earlier)])
    session = _Session(client, material, long_tokens, progress)
    if (
        arm == "control"
        and roles.reference
        and roles.candidate
        and long_tokens == roles.reference.long_tokens
    ):
        taken = await session.rescore(roles.generated)
    else:
        taken = await session.generate(arm)
    rows = (*taken.prefill, *taken.decode, *taken.rescored)
    if arm == "control" and any(np.isnan(row.values).any() for row in rows):
        raise HorusError("The control gives log-probabilities that are not numbers. Mend the baseline first.")
    return taken


def _fitting(material: Material, context: int | None) -> int:
    quality = material.quality
    room = (
        context - quality.output_tokens - _SPARE if context else quality.long_tokens + quality.prompt_tokens
    )
    if room < quality.prompt_tokens * (2 if material.long else 1):
        raise HorusError(
            f"The server's context of {context:,} tokens is too short for the quality probe. Lower "
            "`prompt-tokens` and `output-tokens` under [quality]."
        )
    return min(quality.long_tokens, room) if material.long else 0


class _Session:
    def __init__(
        self, client: "Client", material: Material, long_tokens: int, progress: Callable[[float], None]
    ) -> None:
        self._client, self._material, self._quality = client, material, material.quality
        self._long_tokens, self._progress = long_tokens, progress
        self._concurrency = self._quality.concurrency
        self._done, self._steps = 0, len(material.short) + len(material.long)

    async def generate(self, arm: Arm) -> Probe:
        material, tasks = self._material, self._quality.lm_eval_tasks
        self._steps += len(material.questions) + len(material.drills) + len(tasks)
        prompts = await self._prompts()
        prefill, decode = zip(*await self._each(self._score_and_continue, prompts), strict=True)
        marks = []
        if material.questions:
            lucky = sum(1 / each.choices for each in material.questions if each.choices)
            marks.append(await self._marks("questions", self._ask, material.questions, lucky))
        if material.drills:
            drill = partial(self._drill, [each.tokens for each in prompts if each.is_long])
            marks.append(await self._marks("generated questions", drill, material.drills))
        for task in tasks:
            marks += await self._each(partial(run_task, self._client, self._quality), [task])
        return self._probe(arm, prefill, decode=decode, marks=marks)

    async def rescore(self, earlier: Sequence[Probe]) -> Probe:
        self._concurrency = max(1, min(self._concurrency, self._quality.prompts) // 4)
        generated = {row.sequence: row for each in earlier for row in each.decode}
        results = await self._each(partial(self._rescore, list(generated.values())), await self._prompts())
        rescored = [row for _, rows in results for row in rows]
        return self._probe("control", [prefill for prefill, _ in results], rescored=rescored)

    async def _prompts(self) -> list[_Prompt]:
        length, prompts = self._quality.prompt_tokens, []
        for text in self._material.short:
            tokens = (await self._client.tokenize(text))[:length]
            prompts.append(_Prompt(tokens, len(tokens) - 1, is_long=False))
        for text in self._material.long:
            # Half of the scored end repeats the opening, which only attention over the whole length can know.
            tokens, half = await self._client.tokenize(text), length // 2
            tokens = tokens[: self._long_tokens - half]
            prompts.append(
                _Prompt(tokens[:-half] + tokens[1 : half + 1] + tokens[-half:], length, is_long=True)
            )
        if min(len(each.tokens) for each in prompts) < 2:
            raise HorusError("A part of the text makes no tokens. Give `text` without long runs of blanks.")
        return prompts

    async def _score_and_continue(self, prompt: _Prompt) -> tuple[Scores, Scores]:
        """In this order the second request finds its prompt in the prefix cache, and so tests that too."""
        scored = await self._client.score(prompt.tokens, prompt.scored)
        generated = await self._client.generate(prompt.tokens, self._quality.output_tokens)
        return (
            Scores.of(prompt.tokens, [], prompt.is_long, scored),
            Scores.of(prompt.tokens, [row.token for row in generated], prompt.is_long, generated),
        )

    async def _rescore(self, generated: list[Scores], prompt: _Prompt) -> tuple[Scores, list[Scores]]:
        name, rescored = digest(prompt.tokens), []
        for output in (row.tokens(prompt.tokens) for row in generated if row.prompt == name):
            rows = await self._client.score(prompt.tokens + output, prompt.scored + len(output))
            rescored.append(Scores.of(prompt.tokens, output, prompt.is_long, rows[prompt.scored :]))
        if not rescored:
            raise HorusError("Two starts of the control make other tokens of one text. Pin its revision.")
        return Scores.of(prompt.tokens, [], prompt.is_long, rows[: prompt.scored]), rescored

    async def _ask(self, question: Question) -> bool:
        return question.is_answered_by(
            await self._client.chat(question.messages, self._quality.answer_tokens)
        )

    async def _drill(self, haystacks: list[list[int]], drill: Drill) -> bool:
        if not drill.needle:
            return drill.is_answered_by(await self._client.complete(drill.prompt, drill.tokens))
        needle, asking = [await self._client.tokenize(text, False) for text in (drill.needle, drill.prompt)]
        random = Random(drill.needle)
        hay = random.choice(haystacks)[: max(2, self._long_tokens - len(needle) - len(asking))]
        at = 1 + int(random.random() * 0.8 * len(hay))
        reply = await self._client.complete(hay[:at] + needle + hay[at:] + asking, drill.tokens)
        return drill.is_answered_by(reply)

    async def _marks(
        self, name: str, ask: Callable[[T], Awaitable[bool]], questions: list[T], lucky: float = 0
    ) -> Marks:
        right = "".join("01"[each] for each in await self._each(ask, questions))
        return Marks(name=name, questions=digest(questions), right=right, lucky=lucky)

    async def _each(self, work: Callable[[T], Awaitable[R]], items: Sequence[T]) -> list[R]:
        slots = asyncio.Semaphore(self._concurrency)

        async def one(item: T) -> R:
            async with slots:
                result = await work(item)
            self._done += 1
            self._progress(self._done / self._steps)
            return result

        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(one(item)) for item in items]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [task.result() for task in tasks]

    def _probe(self, arm: Arm, prefill: Sequence[Scores], **rest: Sequence[Scores | Marks]) -> Probe:
        settings = {"concurrency": self._concurrency, "long_tokens": self._long_tokens}
        taken = {"arm": arm, "fingerprint": self._material.fingerprint, "prefill": prefill}
        return Probe.model_validate(taken | settings | rest)
