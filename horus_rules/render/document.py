"""The whole report as a title and plain blocks, for the formats that are not a terminal."""

import re
from dataclasses import dataclass

from horus_rules.diagnose.report import Report
from horus_rules.render.layout import Block
from horus_rules.render.ledger import Ledger
from horus_rules.render.overview import cautions, overview, title_parts
from horus_rules.render.sections import sections
from horus_rules.render.terminal import inert

_CODE = re.compile(r"(?<!`)`([^`]+)`(?!`)|(?<![^\s(])(--[a-z][\w.-]*\w(?: \d+(?:\.\d+)?)?)(?![\w`])")


@dataclass(frozen=True)
class Document:
    title: list[str]  # the input, then its engine and hardware
    blocks: list[Block | Ledger]


def document(report: Report, verbose: bool) -> Document:
    blocks = [*overview(report, verbose), *sections(report, verbose)]
    return Document([*title_parts(report), *cautions(report)], blocks)


def spans(text: str) -> list[tuple[str, bool]]:
    """The stretches of a sentence, and whether each is code: a flag, or what is between backticks."""
    return [(part, index % 3 > 0) for index, part in enumerate(_CODE.split(inert(text))) if part]
