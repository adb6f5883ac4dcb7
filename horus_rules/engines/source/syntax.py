"""Small questions about syntax trees."""

import ast
import re
import warnings
from collections.abc import Callable

UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)
Function = ast.FunctionDef | ast.AsyncFunctionDef

_FUNCTION = re.compile(r"\n( {4}|)(?:async )?def (\w+)\(.*(?:\n+\1[ )].*)*")


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the engine's own invalid escapes
        return ast.parse(text)


def parse_only(text: str, matters: Callable[[str], bool]) -> ast.Module:
    """Empties the functions that do not matter first, since parsing is most of the cost. Lines stay put."""

    def emptied(function: re.Match[str]) -> str:
        whole, indent, name = function[0], function[1], function[2]
        if matters(whole) or whole.count('"""') % 2 or whole.count("'''") % 2:
            return whole
        return f"\n{indent}def {name}(): pass" + "\n" * (whole.count("\n") - 1)

    try:
        return parse(_FUNCTION.sub(emptied, text))
    except SyntaxError:  # the pattern misjudged where a function ends, or the file is at fault
        return parse(text)


def last_name(node: ast.AST | None) -> str:
    """`c` for `a.b.c`, `a.b.c()` and `c[i]`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return last_name(inner)
    return ""


def dotted(node: ast.AST) -> str:
    """`a.b.c`, or nothing for any other kind of expression."""
    if isinstance(node, ast.Attribute):
        return (head := dotted(node.value)) and f"{head}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def string(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def prose(node: ast.AST | None) -> str:
    """A string expression's text, with `{}` for each computed part."""
    match node:
        case None:
            return ""
        case ast.Constant(value=str(text)):
            return printable(text)
        case ast.JoinedStr(values=parts):
            return "".join(map(prose, parts))
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return prose(left) + prose(right)
        case ast.BinOp(left=template, op=ast.Mod()) | ast.Call(func=ast.Attribute(template, "format")):
            return re.sub(r"\{[^{}]*\}", "{}", prose(template))
    return "{}"


def shown(node: ast.AST) -> str:
    """A value as a user would type it."""
    text = string(node)
    return ast.unparse(node) if text is None else printable(text)


def printable(text: str) -> str:
    """A string literal may spell a lone surrogate, which JSON cannot hold."""
    return text.encode(errors="backslashreplace").decode()


def keywords(call: ast.Call) -> dict[str, ast.expr]:
    """With those inside `**{"name": value}`."""
    found: dict[str, ast.expr] = {}
    for keyword in call.keywords:
        if keyword.arg:
            found[keyword.arg] = keyword.value
        elif isinstance(keyword.value, ast.Dict):
            found |= entries(keyword.value)
    return found


def entries(table: ast.Dict) -> dict[str, ast.expr]:
    pairs = zip(table.keys, table.values, strict=True)
    return {name: value for key, value in pairs if (name := string(key))}


def type_names(annotation: ast.AST | None) -> list[str]:
    """The classes that a value of this type may itself be: `list[X]` is no `X`."""
    match annotation:
        case ast.BinOp(left=left, right=right):
            return type_names(left) + type_names(right)
        case ast.Subscript(value=outer, slice=ast.Tuple(elts=[first, *rest])):
            inner = {"Union": [first, *rest], "Annotated": [first], "A": [first]}.get(last_name(outer), [])
            return [name for each in inner for name in type_names(each)]
        case ast.Subscript(value=outer, slice=only):
            return type_names(only) if last_name(outer) in ("Optional", "SkipValidation") else []
        case ast.Constant(value=str(text)):
            return [] if "[" in text else re.findall(r"\w+", text)
    return [last_name(annotation)]


def squashed(name: str) -> str:
    """Without case or underscores, so that `LoRAConfig` meets `lora_config`."""
    return name.replace("_", "").lower()


def operands(node: ast.AST) -> list[ast.AST]:
    """A node's children. The common cases are spelled out, being several times quicker so."""
    kind = type(node)
    if kind is ast.Name or kind is ast.Constant:
        return []
    if isinstance(node, ast.Attribute):
        return [node.value]
    if isinstance(node, ast.Call):
        return [node.func, *node.args, *[keyword.value for keyword in node.keywords]]
    return list(ast.iter_child_nodes(node))


_OPPOSITES: dict[type[ast.cmpop], type[ast.cmpop]] = {ast.Is: ast.IsNot, ast.Eq: ast.NotEq, ast.In: ast.NotIn}
_OPPOSITES |= {opposite: operator for operator, opposite in _OPPOSITES.items()}


def negated(test: ast.expr) -> ast.expr:
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return operand
        case ast.Compare(left, [operator], right) if type(operator) in _OPPOSITES:
            return ast.Compare(left, [_OPPOSITES[type(operator)]()], right)
    return ast.UnaryOp(ast.Not(), test)
