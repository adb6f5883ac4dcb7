"""The results of `query` and of `check --why`."""

from typing import Any, Literal

from pydantic import Field

from horus_rules.diagnose.frozen import Frozen


class Answer(Frozen):
    """The result of `query`."""

    value: Any
    unit: str | None
    warnings: list[str] = Field(default_factory=list, exclude=True)


class Working(Frozen):
    """A value in a rule, and those that it was made from."""

    text: str
    shown: str
    holds: bool | None = None  # for a condition
    parts: list["Working"] = Field(default_factory=list)


class SubjectWorking(Frozen):
    subject: str
    fires: bool
    lacking: list[str]
    workings: list[Working]


class Why(Frozen):
    """The result of `check --why`."""

    rule: str
    title: str
    place: str
    answer: Literal["finding", "cleared", "needs"]
    message: str
    remarks: list[str]
    subjects: list[SubjectWorking]
