"""The tools that ask the capture and the runbooks. A tool's docstring is what the model reads."""

from contextlib import ExitStack
from dataclasses import asdict
from functools import cached_property
from typing import Annotated

from pydantic import Field

from horus_rules import api
from horus_rules.agents import answers, runbooks
from horus_rules.agents.briefing import Briefing
from horus_rules.agents.model.tools import Function, Masked
from horus_rules.agents.replies import bounded_json, page_of
from horus_rules.agents.topics import look_up
from horus_rules.authoring.explain import explain
from horus_rules.diagnose.loaded import LoadedRun

_MOST_ROWS = 200


class Evidence:
    def __init__(self, briefing: Briefing, stack: ExitStack) -> None:
        self._briefing, self._stack = briefing, stack
        self.tools: list[Function] = [self.query, self.schema, self.explain, self.search_runbooks]

    @cached_property
    def _run(self) -> LoadedRun:
        return self._stack.enter_context(api.open_run(self._briefing.capture, **self._briefing.options))

    def query(self, expression: str, offset: Annotated[int, Field(ge=0)] = 0) -> str:
        """Evaluates an expression on the capture's graph. Durations are in ns, and shares from 0 to 1.

        It reads like Python, with units: `count(k for k in kernels if k.duration < 5us)`,
        `[(name: f.name, value: f.effective) for f in flags if "graph" in f.name]`.
        """
        answer = answers.answer_of(self._run.query(expression), offset, _MOST_ROWS)
        return Masked(bounded_json(self._briefing.masker.document(answer), answers.NARROW))

    def schema(self, topic: str = "", containing: str = "", page: int = 1) -> str:
        """Gives the language in brief, and what a query or a rule can name.

        A `topic` is a collection, `functions`, `metrics`, `definitions`, `rules`, or a manual: `language`,
        `tests` or `template`. `containing` keeps the entries with that text.
        """
        text = look_up(self._run.analysis.program, topic, containing)
        return Masked(page_of(self._briefing.masker.text(text), page))

    def explain(self, name: str) -> object:
        """Describes a rule, metric, function or definition, with its source."""
        found = explain(self._run.analysis.program, name)
        return [each.model_dump(exclude={"file", "line"}, exclude_defaults=True) for each in found]

    def search_runbooks(self, words: str) -> object:
        """Searches the rules' documents and the guides to estimating, profiling and measuring."""
        return [*map(asdict, runbooks.search_runbooks(words, self._run.analysis.program))]
