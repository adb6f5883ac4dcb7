"""Gets past a syntax error: mends a brace or a name, or else blanks the clause. Positions never move."""

import re
from dataclasses import dataclass

from horus_rules.lang import outline, slips
from horus_rules.lang.source import Place, Problem, Source

# With the indent, this tells a clause whose first word is misspelt or left out.
_LIKE_A_CLAUSE = re.compile(
    r"[ \t]*(?!(?:and|or|not|if|else|for|in|is|by)\b)\w+[ \t]*(?:[ \t][\w\"]|[:=](?!=))"
)
_HYPHENATED = re.compile(r"\b(?:rule|metric|remedy|evidence|def|let|param|for)\s+\w+$")
_LINE = re.compile(r"^(?=[ \t]*\S)", re.M)


@dataclass(frozen=True)
class Stop:
    """Where the parser stopped, and what it was in the middle of."""

    problem: Problem
    expected: set[str]
    clause: int  # where the innermost unfinished clause or declaration starts
    block: int | None  # where the innermost open `{` is


class Recovery:
    def __init__(self, source: Source) -> None:
        self.source, self.problems, self.skipped = source, list[Problem](), list[Place]()
        self.text = outline.LITERAL.sub(lambda m: " " * len(m[0]) if m[0][0] == "#" else m[0], source.text)
        self._bare = outline.masked(source.text)

    def get_past(self, stop: Stop) -> None:
        if not (self._mend_heading(stop) or self._mend_ending(stop)):
            self._skip(stop)

    def _mend_heading(self, stop: Stop) -> bool:
        bare, at = self._bare, stop.problem.place.start
        hyphens = re.compile(r"(-\w+)+").match(bare, at)
        if hyphens and _HYPHENATED.search(bare, outline.line_start(bare, at), at):
            return self._write(stop.problem, at, hyphens[0].replace("-", "_"))
        if "{" not in stop.expected or "}" in stop.expected:
            return False
        if re.compile(r":[ \t]*$", re.M).match(bare, at):
            return self._write(stop.problem, at, "{")
        return (
            self._starts_clause(at)
            and self._unclosed(at) < 0
            and self._insert("{", at, "a `{` is missing here")
        )

    def _mend_ending(self, stop: Stop) -> bool:
        bare, at = self._bare, stop.problem.place.start
        if not stop.expected & {"}", slips.END}:
            at = stop.clause  # a keyword may have been read as a name, or as another block's
        elif re.compile(r"[:;][ \t]*$", re.M).match(bare, at):
            return self._write(stop.problem, at, " ")
        if stop.block is None:
            brace = len(bare[:at].rstrip()) - 1
            if not (
                self._starts_clause(at) and self.text[brace : brace + 1] == "}" and self._unclosed(at) < 0
            ):
                return False
            cause = "this `}` closes the block too soon, or a `{` is missing above"
            return self._write(self._problem(brace, cause, 1), brace, " ")
        at_end = not bare[at:].strip()
        outdented = self._starts_clause(at) and self._indent(at) <= self._indent(stop.block)
        if self._unclosed(stop.block) <= 0 or not (
            at_end or outdented or self._starts(outline.DECLARATION, at)
        ):
            return False
        line = Place(self.source, stop.block, stop.block).line
        cause = f"{'the text ends too soon; ' * at_end}a `}}` is missing for the `{{` on line {line}"
        if at_end:  # the rest of the block is yet to be written, so it lacks nothing else
            self.skipped.append(Place(self.source, stop.block, stop.block))
        return self._insert("}", at, cause)

    def _skip(self, stop: Stop) -> None:
        bare, problem, at = self._bare, stop.problem, stop.problem.place.start
        is_first = not bare[outline.line_start(bare, at) : at].strip()
        is_between = bool(stop.expected & {"}", slips.END}) and is_first
        start = at if is_between and (self._opens(at, stop.clause) or stop.block is None) else stop.clause
        end = self._end_of_clause(start, stop.block is None)
        if self.text[max(at - 2, 0) : at + 1] == '"""':
            end = max(end, self.text.find('"""', at) + 3)
        if start < end <= at and bare[at:].strip():  # the parser read on into the next clause
            word, lacking = bare[start:end].split()[0], self._lacking(start, end)
            problem = self._problem(len(bare[:end].rstrip()), f"this `{word[:40]}` ends too soon{lacking}")
        if not self.skipped or bare[self.skipped[-1].end : start].strip() or self._opens(start, start):
            self.problems.append(problem)
        self.skipped.append(Place(self.source, start, end))
        self.text = self.text[:start] + re.sub(r"[^\n]", " ", self.text[start:end]) + self.text[end:]

    def _end_of_clause(self, start: int, is_declaration: bool) -> int:
        depth = 0
        for found in re.compile(rf"{_LINE.pattern}|[{{}}]", re.M).finditer(self._bare, start + 1):
            at = found.start()
            depth += (found[0] == "{") - (found[0] == "}")
            if found[0] == "}" and depth < 0 and not is_declaration:
                return at
            if not found[0] and outline.DECLARATION.match(self._bare, at):
                return at
            if not found[0] and not depth and not is_declaration and self._opens(at, start):
                return at
        return len(self.text) if is_declaration else len(self._bare.rstrip())

    def _opens(self, position: int, other: int) -> bool:
        """Whether this line starts a clause, given the indent of another that does."""
        line = outline.line_start(self._bare, position)
        is_level = self._indent(position) <= self._indent(other)
        return bool(
            outline.CLAUSE.match(self._bare, line) or (is_level and _LIKE_A_CLAUSE.match(self._bare, line))
        )

    def _starts(self, opener: re.Pattern[str], position: int) -> bool:
        line = outline.line_start(self._bare, position)
        return not self._bare[line:position].strip() and bool(opener.match(self._bare, line))

    def _starts_clause(self, position: int) -> bool:
        is_word = self._bare[position : position + 1].isalpha()
        return (
            is_word
            and self._starts(outline.CLAUSE, position)
            and not self._starts(outline.DECLARATION, position)
        )

    def _unclosed(self, position: int) -> int:
        """How many more `{` than `}` this declaration has, as mended so far."""
        start, end = outline.around(outline.DECLARATION, self._bare, position)
        bare = outline.masked(self.text[start : end if end < len(self._bare) else None])
        return bare.count("{") - bare.count("}")

    def _lacking(self, start: int, end: int) -> str:
        if brackets := outline.unclosed(self._bare, start, end):
            return f"; expected `{')' if self._bare[brackets[-1]] == '(' else ']'}`"
        words = [found[0] for found in outline.outermost(self._bare, start, end)]
        if words[:1] in (["let"], ["when"], ["bound"], ["def"]) and words.count("if") > words.count("else"):
            return "; an `if` needs its `else`, and a rule's condition is written `when CONDITION`"
        return "; expected an expression" * bool(
            re.search(r"(?:[-+*/<>=]|\b(?:and|or|not|in))\s*\Z", self._bare[start:end])
        )

    def _indent(self, position: int) -> int:
        line = self._bare[outline.line_start(self._bare, position) :].partition("\n")[0].expandtabs(2)
        return len(line) - len(line.lstrip())

    def _problem(self, position: int, message: str, length: int = 0) -> Problem:
        return Problem(Place(self.source, position, position + length), message)

    def _insert(self, brace: str, before: int, cause: str) -> bool:
        """In place of a blank after the last word, and after any brace that was put there before."""
        position = len(self._bare[:before].rstrip())
        problem = self._problem(position, cause)
        while self.text[position : position + 1].strip() and not self._bare[position : position + 1].strip():
            position += 1
        return not self.text[position : position + 1].strip() and self._write(problem, position, brace)

    def _write(self, problem: Problem, position: int, mended: str) -> bool:
        self.problems.append(problem)
        self.text = self.text[:position] + mended + self.text[position + len(mended) :]
        return True


def names_declared(text: str, keywords: str) -> list[str]:
    """In text that was left out, even under a wrong keyword or none. Their uses are no further mistakes."""
    bare, known = outline.masked(text), "|".join(outline.OPENING_WORDS)
    names = re.findall(rf"^\s*(?:{keywords})[ \t:]+([\w-]+)", bare, re.M)
    names += re.findall(rf"\A\s*(?!(?:{known})\b)(?:\w+[ \t]+)?(\w+)\s*(?:[=({{]|in\b)", bare)
    names += re.findall(r"\A\s*(\w+)\s*=", bare)
    if "def" in keywords:
        names += re.findall(r"\w+", "".join(re.findall(r"(?s)\A\s*(?:from\b.*?)?\bimport\b(.*)", bare)))
    return [name.replace("-", "_") for name in names]
