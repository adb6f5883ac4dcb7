"""The reports, which follow from a bundle's records and from nothing else, so that a check can redo them."""

import functools

from horus_rules import cache
from horus_rules.deliver.contents import HTML, MARKDOWN, Bundle
from horus_rules.deliver.pages import answers, opening
from horus_rules.deliver.pages.sections import sections
from horus_rules.render.bundle import Page, page_as_html, page_as_markdown
from horus_rules.resources import PACKAGE


def reports(bundle: Bundle) -> dict[str, str]:
    title, tone = opening.title(bundle)
    page = Page(
        origin=opening.origin(bundle),
        title=title,
        tone=tone,
        tags=opening.tags(bundle),
        summary=[*opening.summary(bundle)],
        cautions=[*opening.cautions(bundle)],
        answers=answers.five_answers(bundle),
        sections=sections(bundle),
    )
    return {HTML: page_as_html(page), MARKDOWN: page_as_markdown(page)}


@functools.cache
def build_digest() -> str:
    return cache.key(*(path.read_bytes() for path in sorted(PACKAGE.glob("render/templates/*"))))
