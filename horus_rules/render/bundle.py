"""A bundle's report: a first page of answers, then sections. As Markdown, and as HTML that loads nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal
from urllib.parse import quote

from jinja2 import Template

from horus_rules.render.html import templates
from horus_rules.render.layout import Block, Code, Heading
from horus_rules.render.markdown import escaped, markdown_block

Tone = Literal["good", "doubt", "bad", "plain"]


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    shown: str
    is_new: bool


@dataclass(frozen=True)
class Bars:
    """A picture of figures that the text also gives."""

    title: str
    bars: Sequence[Bar]


@dataclass(frozen=True)
class Links:
    """Files of the bundle, each with a remark."""

    files: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Diff(Code):
    @property
    def lines(self) -> list[str]:
        return Code(self.text.expandtabs()).lines


@dataclass(frozen=True)
class Fold:
    """Details, which a page shows on a click."""

    title: str
    tag: str
    tone: Tone
    parts: Sequence["Part"]


Part = Block | Bars | Links | Fold


@dataclass(frozen=True)
class Answer:
    question: str
    short: str
    tone: Tone
    parts: Sequence[Part]


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class Page:
    origin: str
    title: str
    tone: Tone
    tags: Sequence[str]
    summary: Sequence[Part]
    cautions: Sequence[str]
    answers: Sequence[Answer]
    sections: Sequence[Section]


def page_as_html(page: Page) -> str:
    text = _template().render(page=page)
    return text.encode("ascii", "xmlcharrefreplace").decode()


@cache
def _template() -> Template:
    return templates().get_template("bundle.html")


def page_as_markdown(page: Page) -> str:
    parts = [
        f"# {escaped(page.title)}",
        escaped(" · ".join([*page.tags, page.origin])),
        *_markdown(page.summary),
    ]
    parts += (f"**Caution:** {escaped(caution)}" for caution in page.cautions)
    for number, answer in enumerate(page.answers, start=1):
        parts += [f"## {number}. {escaped(answer.question)}", f"**{escaped(answer.short)}**"]
        parts += _markdown(answer.parts)
    for section in page.sections:
        parts += [f"## {escaped(section.title)}", *_markdown(section.parts)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _markdown(parts: Sequence[Part], depth: str = "#") -> Iterator[str]:
    for part in parts:
        match part:
            case Bars(title, bars):
                yield escaped(f"{title}: {'; '.join(f'{bar.label}, {bar.shown}' for bar in bars)}.")
            case Links(files):
                yield "\n".join(
                    f"- [{escaped(name)}]({_address(name)}): {escaped(note)}" for name, note in files
                )
            case Fold(title, tag, _, inner):
                yield f"### {escaped(f'{title} ({tag})')}"
                yield from _markdown(inner, "##")
            case Heading():
                yield depth + markdown_block(part)
            case _:
                yield markdown_block(part)


def _address(name: str) -> str:
    return f"./{quote(name)}"
