"""The tools that ask the capture and the runbooks. A tool's docstring is what the model reads."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cached_property

from horus_rules import api
from horus_rules.agents import runbooks
from horus_rules.agents.briefing import Briefing
from horus_rules.agents.model.tools import Function
from horus_rules.authoring.explain import explain
from horus_rules.diagnose.loaded import LoadedRun
from horus_rules.graph.schema import NODES
from horus_rules.lang.functions import FUNCTIONS

_MOST_ROWS = 200


class Evidence:
    def __init__(self, briefing: Briefing, stack: ExitStack) -> None:
        self._briefing, self._stack = briefing, stack
        self.tools: list[Function] = [self.query, self.schema, self.search_runbooks]

    @cached_property
    def _run(self) -> LoadedRun:
        return self._stack.enter_context(api.open_run(self._briefing.capture, **self._briefing.options))

    def query(self, expression: str) -> object:
        """Evaluates an expression on the capture's graph. Durations are in nanoseconds.

        It reads like Python, with units: `count(k for k in kernels if k.duration < 5us)`,
        `[(name: f.name, value: f.effective) for f in flags if "graph" in f.name]`.
        """
        result = self._run.query(expression)
        answer = replace(result, table=result.table.slice(0, _MOST_ROWS)).answer()
        rows = {"rows": len(result.table)} if isinstance(answer.value, list) else {}
        return rows | answer.model_dump() | ({"warnings": answer.warnings} if answer.warnings else {})

    def schema(self, name: str = "") -> object:
        """Lists what a query can read and call. With a name, explains that collection, function or rule."""
        program = self._run.analysis.program
        if name:
            hidden = {"file", "line"}
            return [each.model_dump(exclude=hidden, exclude_defaults=True) for each in explain(program, name)]
        return {
            "collections": {node.table: node.doc for node in NODES.values()},
            "functions": " ".join(FUNCTIONS),
            "metrics": " ".join(program.metrics),
        }

    def search_runbooks(self, words: str) -> object:
        """Searches the rules' documents and the guides to estimating, profiling and measuring."""
        return [*map(asdict, runbooks.search_runbooks(words, self._briefing.options.get("rules", ())))]
