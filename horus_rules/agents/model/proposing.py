"""The tools that make proposals. Each is refused at once if it could not be run."""

from functools import cached_property
from typing import Annotated, Any

from pydantic import Field, FiniteFloat

from horus_rules import api
from horus_rules.agents.briefing import Briefing
from horus_rules.agents.kernels import wanted_by
from horus_rules.agents.limits import Limits, Value, require_patchable
from horus_rules.agents.model.source import Sources
from horus_rules.agents.model.tools import Function, one_line
from horus_rules.agents.proposals import Configuration, Kernel, Proposal
from horus_rules.errors import HorusError, did_you_mean
from horus_rules.lab.overlay import Edit, patched
from horus_rules.lab.verify.command import setting_named
from horus_rules.lab.verify.pilot_agent import AgentTable

_Shapes = Annotated[list[dict[str, bool | int | FiniteFloat | str]], Field(min_length=1, max_length=32)]
_Edits = Annotated[list[Edit], Field(min_length=1, max_length=20)]
_MOST_FLAGS, _LONGEST_HELP, _LONGEST_TITLE = 25, 300, 80


class Proposing:
    def __init__(self, briefing: Briefing, table: AgentTable, sources: Sources) -> None:
        self._briefing, self._table, self._sources = briefing, table, sources
        self.made: list[Proposal] = []
        patching = [self.propose_patch] * bool(briefing.source)
        self.tools: list[Function] = [
            self.search_flags,
            self.propose_configuration,
            *patching,
            self.propose_kernel,
        ]

    @cached_property
    def _limits(self) -> Limits:
        try:
            index = api.source_index(self._briefing.capture)
        except HorusError:
            if not (source := self._briefing.options.get("engine_source") or self._briefing.source):
                raise HorusError("The engine's source was not found, so its flags are not known.") from None
            index = api.source_index(engine_source=source)
        return Limits({flag.name: flag for flag in index.flags}, self._table.allow)

    def search_flags(self, text: str) -> object:
        """Lists the flags and variables that you may set, and that have this text in their name or help."""
        wanted, flags = text.lower().lstrip("-"), self._limits.declared.values()
        found = [
            *(flag for flag in flags if wanted.replace("-", "_") in flag.name.lower()),
            *(flag for flag in flags if wanted in flag.help.lower()),
        ]
        usable = {flag.name: flag for flag in found if self._limits.may_set(flag.name)}
        return [
            {"name": name, "default": flag.default, "help": flag.help[:_LONGEST_HELP]}
            for name, flag in [*usable.items()][:_MOST_FLAGS]
        ]

    def propose_configuration(
        self, finding: str, title: str, reason: str, settings: dict[str, Value | None]
    ) -> str:
        """Proposes flags or variables, by their whole names. null takes one out of the command.

        For example {"max_num_seqs": 256, "compilation_config.cudagraph_mode": "FULL", "enforce_eager": null}.
        """
        if not settings:
            raise HorusError("Give at least one setting.")
        engine, words, without = self._briefing.workshop.engine, list[str](), list[str]()
        given = self._briefing.command.settings(engine)
        for name, value in settings.items():
            flag = self._limits.flag_named(name, to_remove=value is None)
            if value is not None and (spelled := self._limits.words(flag, value)):
                words += spelled
                continue
            names = {flag.name, *(setting_named(option, engine) for option in flag.options)}
            present = [
                each for each in sorted(names) if any(f"{key}.".startswith(f"{each}.") for key in given)
            ]
            if not present:
                raise HorusError(f"The command does not set `{flag.name}`, so that would change nothing.")
            without += present
        change = Configuration(words=tuple(words), without=tuple(without))
        return self._accept(self._vetted(finding, title, reason, configuration=change))

    def propose_patch(self, finding: str, title: str, reason: str, edits: _Edits) -> str:
        """Proposes edits to the engine's Python files. Each `old` must occur just once in its `file`."""
        briefing = self._briefing
        patch = tuple(edit.model_copy(update={"file": self._sources.inside(edit.file)}) for edit in edits)
        for edit in patch:
            require_patchable(briefing.workshop.engine.name, edit.file, self._table.allow)
            self._require_no_secret(edit.old + edit.new)
        patched(self._sources.package, [*briefing.patches, patch])
        return self._accept(self._vetted(finding, title, reason, edits=patch))

    def propose_kernel(
        self,
        finding: str,
        title: str,
        reason: str,
        template: str,
        shapes: _Shapes,
        source: str = "",
        check: bool = True,
    ) -> str:
        """Proposes a template's kernel, or your own, to be tuned at these shapes and put into the engine.

        `source` is a Python file with the template's `launch`, and if you like `Config`, `default_config` and
        `search_space`. It may import `._shared` and the template, as in `from . import skinny_gemm`. It must
        compute in Triton, for any shape and strides. With `check` you hear at once why it is wrong, and can
        revise it. The lab checks it in any case.
        """
        self._require_no_secret(source)
        kernel = Kernel(template=template, arguments={"shapes": shapes}, source=source or None)
        wanted_by(kernel, self._briefing.workshop)
        proposal = self._vetted(finding, title, reason, kernel=kernel)
        if source and check:
            if refusal := self._briefing.vet_code(proposal.name, source):
                raise HorusError(refusal)
            self._briefing.check_kernel(kernel)
        return self._accept(proposal)

    def _vetted(self, finding: str, title: str, reason: str, **change: Any) -> Proposal:
        briefing, own = self._briefing, [each.rule for each in self._briefing.findings]
        if len(self.made) >= self._table.proposals:
            raise HorusError("You have made all your proposals.")
        if finding not in own:
            raise HorusError(f"`finding` must name one of yours{did_you_mean(finding[:100], own) or '.'}")
        proposal = Proposal(
            area=briefing.area,
            rule=finding,
            name=one_line(briefing.masker.text(title), _LONGEST_TITLE) or "untitled",
            author="model",
            reason=one_line(briefing.masker.text(reason)),
            **change,
        )
        if any(proposal.is_same_change(other) for other in self.made):
            raise HorusError("You have already proposed that.")
        if refusal := briefing.vet(proposal):
            raise HorusError(refusal)
        return proposal

    def _accept(self, proposal: Proposal) -> str:
        self.made.append(proposal)
        return f"Proposal {len(self.made)} of at most {self._table.proposals} goes to the lab."

    def _require_no_secret(self, code: str) -> None:
        """Code is recorded and delivered as it is, since masking would break it."""
        if any(secret in code for secret in self._briefing.masker.literals):
            raise HorusError("The code holds a secret.")
