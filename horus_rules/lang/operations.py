"""The SQL of constants, and of each operation on single values."""

from horus_rules.lang.ir import Const
from horus_rules.lang.types import BOOL, NOTHING, Text

COMPARISONS = {
    "==": "=",
    "!=": "<>",
    "<": "<",
    "<=": "<=",
    ">": ">",
    ">=": ">=",
    "same": "IS NOT DISTINCT FROM",
}
TEXT_TESTS = {
    "==": "{} = {}",
    "!=": "{} <> {}",
    "contains": "contains({}, {})",
    "matches": "regexp_matches({}, {})",
}
_FINITE = "(CASE WHEN isfinite({0}) THEN {0} END)"
_VERSION_PART = r"try_cast(regexp_extract({{0}}, '^v?(\d+)(?:\.(\d+))?(?:\.(\d+))?', {}) AS DOUBLE)"
_TEMPLATES = {
    "+": "({} + {})",
    "-": "({} - {})",
    "*": "({}::DOUBLE * {})",
    "/": "({}::DOUBLE / nullif({}, 0))",
    "mod": "({0} - {1} * floor({0}::DOUBLE / nullif({1}, 0)))",
    "pow": _FINITE.format("try(pow({0}::DOUBLE, {1}))"),
    "log2": "log2(CASE WHEN {0} > 0 THEN {0} END)",
    "parse": _FINITE.format("try_cast({0} AS DOUBLE)"),
    "extract": "nullif(regexp_extract({}, {}, {}::INTEGER), '')",
    "version": "({} * 1e8 + coalesce({}, 0) * 1e4 + coalesce({}, 0))".format(
        *map(_VERSION_PART.format, (1, 2, 3))
    ),
}
_FUNCTION_NAMES = {"min": "least", "max": "greatest", "optional": "coalesce"}


def operation(name: str, operands: list[str]) -> str:
    if name in _TEMPLATES:
        return _TEMPLATES[name].format(*operands)
    return f"{_FUNCTION_NAMES.get(name, name)}({', '.join(operands)})"


def constant(const: Const) -> str:
    if const.value is not None:
        return literal(const.value)
    if const.type == NOTHING:
        return "NULL"
    return "NULL::" + (
        "BOOLEAN" if const.type == BOOL else "VARCHAR" if isinstance(const.type, Text) else "BIGINT"
    )


def literal(value: object) -> str:
    match value:
        case str():
            return "'" + value.replace("'", "''") + "'"
        case float():
            return f"{value!r}::DOUBLE" if "e" in repr(value) else f"{value!r}e0"
        case bool():
            return str(value).lower()
    return f"{value}::BIGINT"
