"""Environment variables: the engine's table of them, and the expressions that read one."""

import ast
import re
from collections.abc import Iterator

from horus_rules.engines.source import syntax
from horus_rules.engines.source.classes import Classes
from horus_rules.engines.source.model import Flag

_VARIABLE = re.compile(r"[A-Z][A-Za-z0-9]*(_[A-Z0-9]+)*")
_GETTER = re.compile(r"(^|\.)(getenv|environ\.get|get_\w*env_var)$")


def is_variable(name: str) -> bool:
    return name.isupper() and _VARIABLE.fullmatch(name) is not None


def variable_in(node: ast.AST) -> str | None:
    """The variable that `envs.X`, `os.environ["X"]` or `os.getenv("X")` stands for."""
    name = None
    if isinstance(node, ast.Attribute):
        name = node.attr if syntax.last_name(node.value) == "envs" else None
    elif isinstance(node, ast.Subscript):
        name = syntax.string(node.slice) if syntax.last_name(node.value) == "environ" else None
    elif isinstance(node, ast.Call) and node.args and (first := syntax.string(node.args[0])):
        name = first if _GETTER.search(syntax.dotted(node.func)) else None
    return name if name and is_variable(name) else None


def default_in(call: ast.Call) -> str | None:
    """In `getenv("X", default)` and its kin."""
    value = call.args[1] if len(call.args) > 1 else syntax.keywords(call).get("default")
    return syntax.shown(value) if value else None


def declared_variables(classes: Classes, file: str, text: str) -> Iterator[Flag]:
    lines = text.split("\n")

    def flag(name: str, line: int, default: str | None) -> Flag:
        first = line - 1
        while first and lines[first - 1].lstrip().startswith("#"):
            first -= 1
        comments = (comment.strip(" #") for comment in lines[first : line - 1])
        described = " ".join(comment for comment in comments if not comment.startswith(("==", "--")))
        return Flag(name=name, kind="env", default=default, help=described, file=file, line=line)

    nodes = list(ast.walk(classes.module(file)))
    stubs = {
        syntax.last_name(node.target): syntax.shown(node.value)
        for node in nodes
        if isinstance(node, ast.AnnAssign) and node.value
    }
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call() as call) if syntax.last_name(call).startswith("Env"):
                if is_variable(name):
                    value = call.args[0] if call.args else syntax.keywords(call).get("default")
                    yield flag(name, node.lineno, syntax.shown(value) if value else None)
            case ast.Dict(keys, getters) if any(isinstance(getter, ast.Lambda) for getter in getters):
                for key, getter in zip(keys, getters, strict=True):
                    if key and is_variable(name := syntax.string(key) or ""):
                        yield flag(name, key.lineno, _default_of(name, getter, stubs.get(name)))


def _default_of(name: str, getter: ast.expr, stub: str | None) -> str | None:
    """The getter decides; the typed stub beside it is only a description."""
    for node in ast.walk(getter):
        if isinstance(node, ast.Call) and node.args and syntax.string(node.args[0]) == name:
            default = default_in(node)
            return stub if default is None else default
    return stub
