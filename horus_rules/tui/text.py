"""Text from a trace, a log or a rule, made fit to show. A plain `str` given to a widget is read as markup."""

from textual.content import Content

from horus_rules.render.terminal import inert

_DIFF = {"+": "$text-success", "-": "$text-error"}


def lines(text: str) -> str:
    """Spells out control characters, but keeps the line breaks."""
    return "\n".join(inert(line.expandtabs(4)) for line in text.split("\n"))


def plain(text: str, style: str = "") -> Content:
    """One line, as it is. The style may name the theme's colours, as in `bold $text-warning`."""
    return Content.styled(inert(text), style) if style else Content(inert(text))


def prose(text: str, style: str = "") -> Content:
    """Sentences of the report, with what is between backticks picked out."""
    shown = Content.styled(lines(text), style) if style else Content(lines(text))
    return shown.highlight_regex(r"`[^`\n]+`", style="$text-accent")


def diff_lines(text: str) -> list[Content]:
    return [plain(line, _DIFF.get(line[:1], "bold")) for line in lines(text).split("\n")]
