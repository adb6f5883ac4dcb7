"""`param`: a constant that the settings, the command line or a test can replace."""

import re
from collections import ChainMap
from collections.abc import Mapping

from horus_rules.lang.blocks import plain_text, printable
from horus_rules.lang.checker import check
from horus_rules.lang.declarations import Parameter
from horus_rules.lang.ir import Collection, Const, Op, Value
from horus_rules.lang.operators import Mistake, describe, element_type, scalar, unify
from horus_rules.lang.parser import parse_expression, subtrees, tokens
from horus_rules.lang.reads import is_constant
from horus_rules.lang.scope import Scope
from horus_rules.lang.source import Source, Syntax
from horus_rules.lang.types import NUMBER, SHARE, TEXT, Text

Overrides = Mapping[str, Source]


def check_parameter(syntax: Syntax, scope: Scope, overrides: Overrides, prefix: str = "") -> Parameter:
    (name,), (written, *doc) = tokens(syntax), subtrees(syntax)
    value, given = check(written, scope, _constant), overrides.get(prefix + name)
    return Parameter(
        name=prefix + name,
        place=scope.source.place(name),
        doc=plain_text(doc[0]) if doc else "",
        default=scope.source.place(written).one_line,
        given=given.text if given else None,
        value=_in_place_of(value, given) if given else value,
    )


def _constant(value: Value) -> Value:
    if not is_constant(printable(value)):
        raise Mistake("a parameter is a constant, such as `5%`; name what the input gives with `let`")
    return value


def _in_place_of(default: Value, given: Source) -> Value:
    def like_default(value: Value) -> Value:
        if isinstance(default, Collection) and isinstance(_constant(value), Collection):
            assert isinstance(value, Collection)
            element_type(Collection(default.branches + value.branches))
            return value
        if isinstance(default, Collection) or isinstance(_constant(value), Collection):
            raise Mistake(f"the parameter is {describe(default)}, but this is {describe(value)}")
        kind = unify("mix", default, scalar(value))
        if (
            isinstance(value, Const)
            and (kind, value.type) == (SHARE, NUMBER)
            and not 0 <= float(value.value or 0) < 1
        ):
            raise Mistake(f"the parameter is a share; write `{value.value}%` if that is meant")
        if isinstance(value, Const):
            return Const(value.value, kind if default.type != NUMBER else value.type)
        return Op("coalesce", (scalar(value),), kind)

    is_text = not isinstance(default, Collection) and isinstance(default.type, Text)
    if is_text and not re.match("[\"']", given.text):
        return Const(given.text, TEXT)
    return check(parse_expression(given), Scope(given, ChainMap()), like_default)
