"""The report as one HTML page, which loads nothing and runs no script."""

from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from horus_rules import units
from horus_rules.diagnose.pictures import Pictures
from horus_rules.diagnose.report import Report
from horus_rules.render import drawings, ledger, roofline
from horus_rules.render.document import document, spans
from horus_rules.render.layout import Block, Bullets, Heading, Labelled
from horus_rules.render.ledger import Ledger
from horus_rules.render.names import short_name
from horus_rules.render.sections import FINDINGS, REFERENCE, TOP
from horus_rules.render.terminal import inert

_FOLDED_ABOVE, _LONG_CODE = 6, 30


@dataclass
class _Section:
    heading: Heading | None
    blocks: list[Block | Ledger] = field(default_factory=list)

    @property
    def title(self) -> str:
        return self.heading.title if self.heading else ""

    @property
    def folded(self) -> int:
        """The length of a list that is long, and only for looking things up in; else 0."""
        rows = sum(len(b.rows) for b in self.blocks if isinstance(b, Labelled))
        rows += sum(len(b.lines) for b in self.blocks if isinstance(b, Bullets))
        return rows if self.title in REFERENCE and rows > _FOLDED_ABOVE else 0


def as_html(report: Report, pictures: Pictures) -> str:
    """A page has room, so it holds all that `--verbose` shows."""
    whole = document(report, verbose=True)
    sections = [_Section(None)]
    for block in whole.blocks:
        if isinstance(block, Heading):
            sections.append(_Section(block))
        else:
            sections[-1].blocks.append(block)
    # A terminal is read from its end, and a page from its top.
    sections[1:] = sorted(sections[1:], key=lambda section: section.title != TOP)
    # The pictures follow the findings, or else the overview.
    titles = [section.title for section in sections]
    split = titles.index(FINDINGS) + 1 if FINDINGS in titles else 1 + bool(report.devices)
    page = templates().get_template("report.html")
    text = page.render(title=whole.title, before=sections[:split], after=sections[split:], pictures=pictures)
    return text.encode("ascii", "xmlcharrefreplace").decode()  # so that no redirection can garble it


def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(drawings=drawings, ledger=ledger, roofline=roofline, units=units)
    environment.filters.update(
        prose=_prose, inert=inert, short_name=short_name, kind=lambda block: type(block).__name__
    )
    return environment


def _prose(text: str) -> Markup:
    """Short code is kept on one line, or a flag would break at its dashes."""
    tags = Markup("<code>%s</code>"), Markup('<code class="long">%s</code>')
    return Markup().join(tags[len(part) > _LONG_CODE] % part if code else part for part, code in spans(text))
