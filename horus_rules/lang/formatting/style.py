"""Where each construct may break. Every token is written once and in order, with the comments before it."""

from itertools import pairwise

from lark import Token

from horus_rules.lang.formatting.layout import (
    NEWLINE,
    SPACE,
    TIGHT,
    Aside,
    Doc,
    Group,
    Indent,
    filled,
    joined,
)
from horus_rules.lang.source import Syntax

Part = Syntax | Token

_CHAINS = ({"or_"}, {"and_"}, {"add", "subtract"}, {"multiply", "divide"}, {"compare"}, {"in_"}, {"not_in"})
_UNSPACED = {"module", "flag", "attribute", "negate", "many"}
_LISTED = {"call", "listing", "record", "atom", "definition", "kernel", "node", "expected_ranks"}
_HANGING = {"subject", "search", "expected_bound", "confidence", "expected_ranks"}


def leaves(tree: Syntax) -> list[Token]:
    return list(tree.scan_values(lambda value: isinstance(value, Token)))


class Styler:
    def __init__(self, text: str, tree: Syntax) -> None:
        self._end = Token("END", "", start_pos=len(text))
        words = [Token("START", "", end_pos=0), *leaves(tree), self._end]
        self._gaps = {b.start_pos: text[a.end_pos : b.start_pos] for a, b in pairwise(words)}
        self._gaps[words[1].start_pos] = "\n" + self._gaps[words[1].start_pos]  # no word for one to trail

    def file(self, tree: Syntax) -> Doc:
        declarations = [[*self._statements(_parts(tree), NEWLINE), NEWLINE]] if tree.children else []
        return [*declarations, self._aside(self._end, blank_above=True, blank_below=True)]

    def _aside(self, word: Token, blank_above: bool = False, blank_below: bool = False) -> Doc:
        """Takes what stands before this word, so that it is written once."""
        trailing, *lines = (line.strip() for line in self._gaps.pop(word.start_pos, "").split("\n"))
        lines = lines if lines and lines[-1] else lines[:-1]  # the word's own line
        kept = [line for above, line in pairwise(["#" * blank_above, *lines]) if line or above]
        if kept and not kept[-1] and not blank_below:
            kept.pop()
        return Aside(trailing, tuple(kept)) if trailing or kept else []

    def _statements(self, parts: list[Part], separator: Doc) -> list[Doc]:
        def statement(part: Part) -> Doc:
            return [self._aside(_first(part), part is not parts[0], blank_below=True), self._doc(part)]

        return joined(separator, [statement(part) for part in parts])

    def _doc(self, part: Part, hang: bool = True) -> Doc:
        """Without `hang` the part has its lines to itself, so its later lines need no indent."""
        if isinstance(part, Token):
            return [self._aside(part), str(part)]
        parts, indent = _parts(part), Indent if hang else Group
        if kinds := next((kinds for kinds in _CHAINS if part.data in kinds), None):
            first, *rest = self._chain(part, kinds)
            return [first, indent(filled(rest))]
        match part.data:
            case "conditional":
                first, *rest = self._branches(part)
                return Group([first, indent([[SPACE, each] for each in rest])])
            case "comprehension":
                return Group(joined(SPACE, [self._doc(parts[0], hang=False), *map(self._doc, parts[1:])]))
            case "text":
                return Group(joined(NEWLINE, [*map(self._doc, parts)]))
            case "patch":
                changes: list[Doc] = [[SPACE, self._words(parts[at : at + 2])] for at in (3, 5)]
                return [self._words(parts[:3]), Group(Indent(changes))]
            case "given" | "given_baseline":
                count = sum(isinstance(each, Token) for each in parts)
                described = self._statements(parts[count:], SPACE)
                several = len(parts) > count + 1
                return [self._words(parts[:count]), " ", Group(Indent(described)) if several else described]
            case kind if kind in _UNSPACED:
                return [*map(self._doc, parts)]
        return self._words(parts, part.data)

    def _words(self, parts: list[Part], kind: str = "") -> Doc:
        """The common shape: words and spaces, with brackets, a block or a message among them."""
        docs: list[Doc] = []
        at = 0
        while at < len(parts):
            part, before = parts[at], parts[at - 1] if at else None
            space, taken = " " * bool(at), 1
            if part == "{":
                separator = SPACE if kind in ("node", "repeat") else NEWLINE
                docs += [space, self._block(parts[at:], separator)]
                break
            if part in ("(", "[") and kind in _LISTED:
                taken = next(n for n, each in enumerate(parts[at:], 1) if each in (")", "]"))
                docs += [space * (part == "["), self._brackets(parts[at : at + taken])]
            elif part == "if" and at and kind != "applies":
                taken = 2
                docs.append(Indent(filled([self._words(parts[at : at + 2])])))
            elif _kind(part) == "text" and at == 1:
                docs += [space, Indent(self._doc(part))]
            elif before == "," or _kind(part) in {"text", *_HANGING}:
                docs.append(Indent(filled([self._doc(part)])))
            elif before == "=" and _breaks_outside_brackets(part):
                docs.append(Indent(filled([self._doc(part, hang=False)])))
            else:
                docs += [space * (part not in (",", ":")), self._doc(part)]
            at += taken
        return docs

    def _block(self, parts: list[Part], separator: Doc) -> Doc:
        opener, *inside, closer = parts
        last = self._aside(_first(closer), blank_above=bool(inside))
        if not inside and not last:
            return [self._doc(opener), "}"]
        body = Indent(
            [[separator, self._statements(inside, separator)] if inside else [], last and [separator, last]]
        )
        return [self._doc(opener), Group([body, separator, "}"])]

    def _brackets(self, parts: list[Part]) -> Doc:
        """On one line, or on one line between the brackets, or an item a line. A last comma asks for that."""
        opener, *inside, closer = parts
        last, items = self._aside(_first(closer)), list[Doc]()
        for part in inside:
            if part == ",":
                items[-1] = [items[-1], self._doc(part)]
            else:
                items.append(self._doc(part, hang=len(inside) > 1))
        if not items:
            return [self._doc(opener), last, str(closer)]
        if inside[-1] == ",":
            edge, body = NEWLINE, joined(NEWLINE, items)
        elif all(_kind(part) in ("", "string", "quantity") for part in inside):
            edge, body = TIGHT, [items[0], *filled(items[1:])]
        else:
            edge, body = TIGHT, [Group(joined(SPACE, items))]
        return [self._doc(opener), Group([Indent([edge, body, last and [edge, last]]), edge, str(closer)])]

    def _chain(self, part: Part, kinds: set[str]) -> list[Doc]:
        """The first operand, and then each operator with its operand."""
        links: list[list[Part]] = []
        while _kind(part) in kinds:
            part, *rest = _parts(part)
            size = 3 if kinds == {"not_in"} else 2
            links[:0] = [rest[at : at + size] for at in range(0, len(rest), size)]
        return [self._doc(part), *(joined(" ", [*map(self._doc, link)]) for link in links)]

    def _branches(self, part: Part) -> list[Doc]:
        lines: list[Doc] = []
        lead: list[Part] = []
        while _kind(part) == "conditional":
            *branch, otherwise, part = _parts(part)
            lines.append(self._words([*lead, *branch]))
            lead = [otherwise]
        return [*lines, self._words([*lead, part])]


def _breaks_outside_brackets(part: Part) -> bool:
    return _kind(part) == "conditional" or any(_kind(part) in kinds for kinds in _CHAINS)


def _kind(part: Part) -> str:
    return "" if isinstance(part, Token) else str(part.data)


def _parts(part: Part) -> list[Part]:
    return [] if isinstance(part, Token) else [child for child in part.children if child is not None]


def _first(part: Part) -> Token:
    while not isinstance(part, Token):
        part = _parts(part)[0]
    return part
