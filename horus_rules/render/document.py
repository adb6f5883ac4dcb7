"""The whole report as a title and plain blocks, for the formats that are not a terminal."""

import re
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from horus_rules.diagnose.measures import Device
from horus_rules.diagnose.report import Report
from horus_rules.render.layout import Block
from horus_rules.render.overview import overview
from horus_rules.render.sections import sections
from horus_rules.render.terminal import inert

_CODE = re.compile(r"(?<!`)`([^`]+)`(?!`)|(?<![^\s(])(--[a-z][\w.-]*\w(?: \d+(?:\.\d+)?)?)(?![\w`])")


@dataclass(frozen=True)
class Ledger:
    """Where the terminal draws its bars and their legend, each other format draws the ledger its own way."""

    devices: list[Device]


@dataclass(frozen=True)
class Document:
    title: list[str]  # the input, then its engine and hardware
    blocks: list[Block | Ledger]


def document(report: Report, verbose: bool) -> Document:
    title, *parts = overview(report, Console(), verbose)
    assert isinstance(title, Text)
    blocks: list[Block | Ledger] = []
    for part in parts:
        if isinstance(part, Block):
            blocks.append(part)
        elif not any(isinstance(block, Ledger) for block in blocks):
            blocks.append(Ledger(report.devices))
    return Document(title.plain.split("  |  "), [*blocks, *sections(report, verbose)])


def spans(text: str) -> list[tuple[str, bool]]:
    """The stretches of a sentence, and whether each is code: a flag, or what is between backticks."""
    return [(part, index % 3 > 0) for index, part in enumerate(_CODE.split(inert(text))) if part]
