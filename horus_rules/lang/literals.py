"""Numbers, quantities and strings as they are written."""

import re

from horus_rules.errors import did_you_mean
from horus_rules.lang.ir import Const
from horus_rules.lang.operators import Mistake
from horus_rules.lang.parser import unquote
from horus_rules.lang.types import BOOL, DURATION, NUMBER, SHARE, SIZE, TEXT, Quantity, Text
from horus_rules.units import BYTES, NANOSECONDS, split_quantity

CONFIDENCE = Text(("high", "medium", "low"))
WORDS = {
    **{word: Const(word.lower() == "true", BOOL) for word in ("true", "false", "True", "False")},
    **{word: Const(word, CONFIDENCE) for word in CONFIDENCE.choices},
}
_SCALES: dict[str, tuple[int, Quantity]] = {
    "": (1, NUMBER),
    "%": (1, SHARE),
    **{name: (size, DURATION) for name, size in NANOSECONDS.items()},
    **{name: (size, SIZE) for name, size in BYTES.items()},
}


def quantity_literal(text: str) -> Const:
    parsed = split_quantity(text)
    assert parsed
    amount, unit = parsed
    if unit not in _SCALES:
        meant = next((each for each in _SCALES if each.lower() == unit.lower()), unit)
        raise Mistake(f"`{unit}` is not a unit{did_you_mean(meant, filter(None, _SCALES))}")
    scale, kind = _SCALES[unit]
    value = amount / 100 if unit == "%" else amount * scale
    if value >= 2**63:
        raise Mistake("the number is too large")
    return Const(int(value) if value == int(value) and unit != "%" else float(value), kind)


def string_literal(quoted: str) -> Const:
    if re.search("[\0\ud800-\udfff]", quoted):
        raise Mistake("a string must be valid UTF-8, with no NUL character")
    return Const(unquote(quoted), TEXT)
