"""Rule text, and mistakes that point into it."""

import codecs
from dataclasses import dataclass
from pathlib import Path

from lark import Token, Tree

from horus_rules.errors import HorusError, InputError

Syntax = Tree[Token]


class RuleError(HorusError):
    """A mistake in a rule file or a query, shown with its line and an underline."""


@dataclass(frozen=True)
class Source:
    name: str
    text: str

    @classmethod
    def read(cls, path: Path) -> "Source":
        try:
            raw = path.read_bytes()
            text = raw.decode(
                "utf-16" if raw[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
            )
        except OSError as error:
            raise InputError(
                path, f"cannot be read ({error.strerror})", "Check the path to the rules."
            ) from None
        except UnicodeDecodeError:
            raise InputError(
                path, "this is not UTF-8 text", "Give a .horus rule file, saved as UTF-8."
            ) from None
        return cls(str(path), text.replace("\r\n", "\n").replace("\r", "\n"))

    def error(self, at: Syntax | Token, message: str) -> RuleError:
        place = at if isinstance(at, Token) else at.meta
        return self.error_between(place.start_pos or 0, place.end_pos or 0, message)

    def error_between(self, start: int, end: int, message: str) -> RuleError:
        line_start = self.text.rfind("\n", 0, start) + 1
        line = self.text[line_start:].partition("\n")[0].replace("\t", " ")
        number, column = self.text.count("\n", 0, start) + 1, start - line_start
        skipped = max(column - 70, 0)  # a long line is shown from shortly before the mistake
        shown = line[skipped : skipped + 110]
        underline = " " * (column - skipped) + "^" * max(min(end - start, len(shown) - column + skipped), 1)
        return RuleError(f"{self.name}:{number}:{column + 1}: {message}\n  {shown}\n  {underline}")
