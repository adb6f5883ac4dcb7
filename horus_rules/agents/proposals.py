"""What a specialist may propose: configuration, a patch or a kernel, for one mechanism."""

import shlex
from typing import Any, Literal

from pydantic import Field

from horus_rules.lab.overlay import Edit
from horus_rules.lab.stored import Record

Value = bool | int | float | str


class Configuration(Record):
    words: tuple[str, ...] = ()  # flags, which replace those of their names, and NAME=value variables
    without: tuple[str, ...] = ()


class Kernel(Record):
    template: str
    arguments: dict[str, Any] = Field(default_factory=dict)  # as in a rule's `kernel` remedy
    source: str | None = None  # the text of a file that takes the place of the template's `launch`


class Proposal(Record):
    area: str
    rule: str  # the finding that it is for
    name: str  # of the rule's remedy, or a model's own title
    author: Literal["rules", "model"] = "rules"
    reason: str = ""
    configuration: Configuration = Configuration()
    edits: tuple[Edit, ...] = ()
    kernel: Kernel | None = None
    values: dict[str, Value] = Field(default_factory=dict)  # where in a remedy's ranges it lies

    @property
    def kind(self) -> Literal["configuration", "patch", "kernel"]:
        return "kernel" if self.kernel else "patch" if self.edits else "configuration"

    @property
    def has_model_code(self) -> bool:
        return self.author == "model" and bool(self.edits or (self.kernel and self.kernel.source))

    @property
    def summary(self) -> str:
        """The change, in a line."""
        parts = [
            shlex.join(self.configuration.words),
            *(f"without {name}" for name in self.configuration.without),
        ]
        parts += [f"a patch to {file}" for file in dict.fromkeys(edit.file for edit in self.edits)]
        parts += [f"the kernel {self.kernel.template}"] if self.kernel else []
        return ", ".join(filter(None, parts)) + f" ({self.name})" * self.has_model_code

    def __str__(self) -> str:
        return f"{self.rule}: {self.summary}"

    def is_same_change(self, other: "Proposal") -> bool:
        return (self.configuration, self.edits, self.kernel) == (
            other.configuration,
            other.edits,
            other.kernel,
        )
