"""Puts a syntax error in words, and knows the habits that people bring from Python, SQL and C."""

import re

from horus_rules.errors import did_you_mean
from horus_rules.lang.outline import OPENING_WORDS
from horus_rules.units import BYTES, NANOSECONDS

END = "$END"
_MOST_LISTED = 8
_OPERATORS = {*"+-*/.<>(", "<=", ">=", "==", "!=", "and", "or", "not", "in", "is", "if"}
_UNITS = "|".join([*NANOSECONDS, *BYTES])
_KEYWORD = f"(?:{'|'.join(sorted(OPENING_WORDS))})"
_COMPREHENSION = "write a comprehension, as in `[k.name for k in kernels if k.duration > 5us]`"
_NAMING = "rule|metric|remedy|evidence|def|let|param|for"

# Each pattern is sought in the line, with its strings masked and with § where the parser stopped.
_HABITS = {
    r"^\{.*§[:!](?!=)": "a placeholder takes no format; each value is printed with its unit",
    r"^\s*§(?:var|const|val)\b": "write `let`",
    r"^\s*§(?:function|func|fn)\b": "write `def`",
    r"^\s*§(?:un)?set\b": "name the engine first, as in `vllm set max_num_seqs = 512`",
    r"^\s*for\s+\w+\s+in\s+\w+§\.": "a rule runs over `devices`, `hosts` or `servers`",
    r"\bin\s*\([^()]*§,": "write a list in square brackets",
    r"\blambda\b.*§": f"there is no `lambda`; {_COMPREHENSION}",
    r"(?i:\bselect\b)(?:.*§)|§(?i:select)\b": _COMPREHENSION,
    r"\bdef\b.*\(\s*(?:.*,\s*)?\w+\s*§[,)]": "each parameter needs a type, as in `k: Kernel`",
    r"\bdef\b.*§[:{]|\breturn\s*§|§return\b": "write `def name(k: Kernel) = expression`, with no `return`",
    r"^\s*§import\b|\bimport\s*§\*": "name what you need, as in `from .common import idle`",
    rf"\b(?:{_NAMING}|set|unset)\s+[\w.]+§-\w": "a name has `_` in place of `-`",
    r"set\s+§--": "spell the flag as a name, as in `max_num_seqs`",
    r'^\s*(?:rule|metric|remedy|evidence|test\s*"~*"\s*for)\s+\w+\s*§:': "a block goes between `{` and `}`",
    rf"^\s*{_KEYWORD}\s*§[:=]": "nothing stands between a clause's first word and the rest",
    r"^\s*(?:let|param)\s+\w+\s*§:": "write `NAME = expression`; the type follows from it",
    r"^\s*(?:for|when|applies)\b.*§:\s*$": "a clause ends with no colon",
    r"^\s*§\w+\s*=(?!=)": "name a value with `let NAME = expression`",
    r"^\s*§if\b": "a rule's condition is written `when CONDITION`",
    r"^\s*test\s+§\w": 'write `test "what it shows" for RULE { ... }`',
    r"[(,]\s*\w+\s*§=(?!=)": "write a named argument as `name: value`, and compare with `==`",
    r"\.\w+\s*§\(": 'there are no methods; call a function, as in `count(xs)` or `matches(k.name, "^a")`',
    r'(?:\b[fr]§|§[fr])"': "a string takes no prefix; every message may hold {expressions}",
    rf"\d\s+§(?:{_UNITS})\b": "write a unit with no space before it, as in `5ms`",
    r"§%": "write a share with no space, as in `5%`, and a remainder as `mod(a, b)`",
    r"(?:§/|/§)[/*]|^\s*§?-§?-": "a comment starts with `#`",
    r"\*§\*|§\^": "there is no power operator; write `pow(x, 2)`",
    r"<§>|!=§=": "write `!=`",
    r"=§[<>]|§=[<>]": "write `<=` or `>=`",
    r"§=": "compare with `==`",
    r"§&|§AND\b": "write `and`",
    r"§\||§OR\b": "write `or`",
    r"§!|§NOT\b|\bNOT\s+§": "write `not`",
    r"§\?|§(?:elif|then)\b|\bCASE\s+§|=\s*§if\b|=\s*if\s+§": "write `a if condition else b`",
    r"§IS\b|\bis\s+(?:not\s+)?§": "write `is None` or `is not None`, and compare anything else with `==`",
    r"§IN\b": "write `in`",
    r"§(?i:where)\b": "write `if`",
    r"§(?i:like)\b|§~": 'match a regular expression with `matches(text, "pattern")`',
    r"§(?i:between)\b": "write `low <= x <= high`",
    r"§(?i:order|group)\s+(?i:by)\b": "write `top(5, x for x in xs by key)` or `group(x for x in xs by key)`",
    r"\bfor\s+\w+\s*§,": "a `for` names one value; read its fields with a dot",
    r"§;": "clauses need no separator",
    r"[\w)\]]§\[": "collections have no indexing; see `top` and `max(... by ...)`",
    r"(?:[=(,]|\bin)\s*§\{": "write a list as `[a, b]`, and a record as `(name: value)`",
    r"§`": "a block of code opens and closes with ```",
    "§[\u201c\u201d\u2018\u2019]": "use straight quotes",
}


def hint(before: str, after: str, found: str, expected: set[str]) -> str:
    """The tail of a message. `before` and `after` are the two parts of the masked line."""
    line = f"{before[-200:].replace('§', '?')}§{after[:200].replace('§', '¶')}"
    habit = next((advice for pattern, advice in _HABITS.items() if re.search(pattern, line)), None)
    return f"; {habit}" if habit else expectation(found, expected)


def expectation(found: str, expected: set[str]) -> str:
    if expected >= {"a number", "("}:
        return "; expected an expression"
    words = {word for word in expected if word.isalpha()}
    if "did you mean" in (close := did_you_mean(found.lower(), words)) and f"`{found}`" not in close:
        return close
    after_value, closers = "*" in expected, expected & {")", "]", "}"}
    if after_value and "else" in expected and not expected & {"}", END}:
        return "; expected `else`, as in `a if condition else b`"
    wanted = closers if (after_value and "}" not in closers) or not found else set()
    listed = sorted(wanted or expected - _OPERATORS - {END} or expected - {END})
    shown = [word if " " in word else f"`{word}`" for word in listed]
    if len(shown) > _MOST_LISTED and not found.isidentifier():
        return f"; expected {'an operator or ' * after_value}the next clause"
    if not shown:
        return ""
    return "; expected " + " or ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
