"""Runs a model's calls. A bad call gets a reason for its answer, and never raises."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import ValidationError
from pydantic_ai import Tool, ToolDefinition
from pydantic_ai.messages import ToolCallPart

from horus_rules.agents.replies import bounded_json, bounded_text
from horus_rules.errors import HorusError, did_you_mean
from horus_rules.masking import Masker

_LONGEST_REASON = 600
_TAG = re.compile(r"<(?=\s*/?\s*data\b)", re.IGNORECASE)


Function = Callable[..., object]


class Masked(str):
    """Text that its tool has masked in its own way."""


@dataclass(frozen=True)
class Outcome:
    text: str  # masked and bounded
    failed: bool = False


class Toolbox:
    """Tools run here, one at a time and in this thread, since one may ask the user or need the GPU."""

    def __init__(self, functions: Sequence[Function], masker: Masker) -> None:
        self._tools = {each.__name__: Tool[None](each, takes_ctx=False, strict=False) for each in functions}
        self._masker = masker

    @property
    def definitions(self) -> list[ToolDefinition]:
        return [tool.tool_def for tool in self._tools.values()]

    def __contains__(self, name: str) -> bool:
        return name in self._tools

    def run(self, call: ToolCallPart) -> Outcome:
        try:
            reply = self._reply(call)
        except HorusError as error:
            return Outcome(bounded_text(self._masker.text(str(error))), failed=True)
        except Exception as error:  # from arguments that nobody foresaw, such as a name too long for a file
            cause = self._masker.text(f"The tool failed ({type(error).__name__}: {error}).")
            return Outcome(bounded_text(cause), failed=True)
        if isinstance(reply, str):
            return Outcome(bounded_text(reply if isinstance(reply, Masked) else self._masker.text(reply)))
        return Outcome(bounded_json(self._masker.document(reply)))

    def _reply(self, call: ToolCallPart) -> object:
        if not (tool := self._tools.get(call.tool_name)):
            raise HorusError(f"There is no such tool{did_you_mean(call.tool_name[:100], self._tools)}")
        try:
            arguments = call.args_as_dict(raise_if_invalid=True)
            json.dumps(arguments, ensure_ascii=False).encode()  # half of a character could not be recorded
        except (ValueError, AssertionError):
            raise HorusError("The arguments are not a JSON object. Were they cut short?") from None
        try:
            checked = tool.function_schema.validator.validate_python(arguments)
        except ValidationError as error:
            causes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            raise HorusError(f"The arguments are malformed. {'; '.join(causes)}.") from None
        return tool.function_schema.function(**checked)


def as_data(text: str) -> str:
    """Nothing inside can close the frame."""
    return f"<data>\n{_TAG.sub('&lt;', text)}\n</data>"


def one_line(text: str, longest: int = _LONGEST_REASON) -> str:
    """For the campaign's record, from text that is already masked."""
    line = " ".join("".join(each if each.isprintable() else " " for each in text[: 4 * longest]).split())
    return line if len(line) <= longest else f"{line[: longest - 1]}…"
