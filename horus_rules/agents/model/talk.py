"""The turns of one talk, within its limits.

It makes pydantic-ai's direct requests. Its `Agent` would trust an endpoint's count of tokens, run tools in
other threads, and ask Pydantic's server for new releases.
"""

import asyncio
import json
import warnings
from dataclasses import dataclass, field

from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    SystemPromptPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from horus_rules.agents.model.tools import Outcome, Toolbox, as_data, one_line
from horus_rules.agents.model.transcript import Transcript
from horus_rules.lab.verify.pilot_agent import AgentTable
from horus_rules.masking import Masker
from horus_rules.units import SECOND, counted, format_duration

FINISHED = "The model finished."

_CHARACTERS_A_TOKEN = 3  # errs towards more tokens, even for code
_MOST_CALLS = 12  # in one reply
_HURRY = "You are near your limits. Make any proposal now."


def finish() -> str:
    """Ends your work. Your proposals go to the lab."""
    return "Finished."


class _Ended(Exception):
    """With how."""


@dataclass
class Talk:
    model: Model
    table: AgentTable
    toolbox: Toolbox
    transcript: Transcript
    masker: Masker
    turns: int = 0
    tokens: int = 0
    refused: list[str] = field(default_factory=list)
    _messages: list[ModelMessage] = field(default_factory=list)
    _context: int = 0  # tokens that the next request will hold

    def hold(self, instructions: str, briefing: str) -> str:
        """Returns how it ended."""
        self.transcript.note("instructions", text=instructions)
        self.transcript.note("briefing", text=briefing)
        schemas = [[each.description, each.parameters_json_schema] for each in self.toolbox.definitions]
        self._context = _tokens_in(instructions + briefing + json.dumps(schemas))
        parts: list[ModelRequestPart] = [SystemPromptPart(instructions), UserPromptPart(briefing)]
        ended = "It was interrupted."
        try:
            with asyncio.Runner() as runner:
                while True:
                    parts = self._answers(runner.run(self._reply_to(parts)))
        except _Ended as end:
            return (ended := one_line(self.masker.text(str(end))))
        finally:
            self.transcript.note("end", ended=ended, turns=self.turns, tokens=self.tokens)

    async def _reply_to(self, parts: list[ModelRequestPart]) -> ModelResponse:
        if self.turns >= self.table.turns:
            raise _Ended(f"It reached its limit of {counted(self.table.turns, 'turn')}.")
        if (room := self.table.tokens - self.tokens - self._context) <= 0:
            raise _Ended(f"Another turn would pass its limit of {counted(self.table.tokens, 'token')}.")
        if self.turns and (self.turns + 1 == self.table.turns or room < 2 * self._context):
            self.transcript.note("notice", text=_HURRY)
            parts = [*parts, UserPromptPart(_HURRY)]
        self._messages.append(ModelRequest(parts))
        response = await self._requested(min(self.table.reply_tokens, room))
        self._messages.append(response)
        self._count(response)
        return response

    async def _requested(self, most_tokens: int) -> ModelResponse:
        settings = ModelSettings(max_tokens=most_tokens)
        if self.table.request:
            settings["extra_body"] = self.table.request
        tools = ModelRequestParameters(function_tools=self.toolbox.definitions)
        deadline = asyncio.timeout(self.table.timeout / SECOND)
        try:
            async with deadline:
                with warnings.catch_warnings(action="ignore"):  # of prices and settings, for programmers
                    return await model_request(
                        self.model,
                        self._messages,
                        model_settings=settings,
                        model_request_parameters=tools,
                        instrument=False,
                    )
        except Exception as error:  # no library lists what a server's reply can make it raise
            if deadline.expired():
                raise _Ended(
                    f"The endpoint gave no reply in {format_duration(self.table.timeout)}."
                ) from None
            raise _Ended(f"The endpoint failed. {type(error).__name__}: {error}") from None

    def _count(self, response: ModelResponse) -> None:
        calls = [
            {"tool": self.masker.text(call.tool_name), "arguments": self._masked_arguments(call)}
            for call in response.tool_calls
        ]
        text, thinking = (self.masker.text(each or "") for each in (response.text, response.thinking))
        read, written = response.usage.input_tokens, response.usage.output_tokens
        is_estimate = not (isinstance(read, int) and isinstance(written, int) and min(read, written) > 0)
        if is_estimate:
            read, written = self._context, _tokens_in(text + thinking + str(calls))
        self.turns, self.tokens, self._context = self.turns + 1, self.tokens + read + written, read + written
        self.transcript.note(
            "reply", text=text, thinking=thinking, calls=calls, tokens=read + written, estimated=is_estimate
        )

    def _masked_arguments(self, call: ToolCallPart) -> object:
        try:
            return self.masker.document(call.args_as_dict(raise_if_invalid=True))
        except (ValueError, AssertionError, RecursionError):
            return self.masker.text(str(call.args))

    def _answers(self, response: ModelResponse) -> list[ModelRequestPart]:
        calls = response.tool_calls
        if not calls and response.finish_reason == "length":
            raise _Ended("A reply was cut short, at a limit on tokens or at the end of the model's context.")
        if not calls:
            raise _Ended(FINISHED if self.turns > 1 else "The model called no tool.")
        answers = [self._answer(call, number) for number, call in enumerate(calls)]
        if any(call.tool_name == finish.__name__ for call in calls):
            raise _Ended(FINISHED)
        return answers

    def _answer(self, call: ToolCallPart, number: int) -> ModelRequestPart:
        surplus = Outcome(f"One reply may call at most {_MOST_CALLS} tools.", failed=True)
        outcome = self.toolbox.run(call) if number < _MOST_CALLS else surplus
        name = one_line(self.masker.text(call.tool_name), 60)
        self.transcript.note("result", tool=name, text=outcome.text, failed=outcome.failed)
        if (
            outcome.failed
            and number <= _MOST_CALLS
            and (name.startswith("propose") or name not in self.toolbox)
        ):
            self.refused.append(one_line(f"{name}: {outcome.text}"))
        text = "Refused.\n" * outcome.failed + as_data(outcome.text)
        self._context += _tokens_in(text)
        return ToolReturnPart(call.tool_name, text, call.tool_call_id)


def _tokens_in(text: str) -> int:
    return len(text) // _CHARACTERS_A_TOKEN + 1
