"""Which flags an expression stands for or depends on, by following config objects and local variables."""

import ast
from dataclasses import dataclass, field

from horus_rules.engines.source import syntax
from horus_rules.engines.source.environment import variable_in

ARGUMENTS = "<arguments>"  # the holder of every top-level flag


@dataclass
class Holders:
    """What carries flags: the arguments, a config class, or a nested group under its flag's name."""

    flags: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # attribute, then holder
    groups: dict[tuple[str, str], str] = field(default_factory=dict)
    by_class: dict[str, str] = field(default_factory=dict)

    def hold(self, holder: str, attribute: str, flag: str) -> None:
        self.flags.setdefault(attribute, {}).setdefault(holder, []).append(flag)

    def nest(self, holder: str, attribute: str, group: str) -> None:
        self.groups[holder, attribute] = group

    def name(self, class_name: str, holder: str) -> None:
        self.by_class[syntax.squashed(class_name)] = holder

    def of_class(self, name: str) -> str | None:
        return self.by_class.get(syntax.squashed(name))

    def of_variable(self, name: str) -> str | None:
        """`cache_config` holds a `CacheConfig`. A bare word such as `model` could be anything."""
        return self.of_class(name) if name.endswith(("_config", "_args")) else None

    def held(self, holder: str | None, attribute: str) -> list[str]:
        flags = self.flags.get(attribute, {}).get(holder or "", [])
        # One class can serve several groups, and then the class alone does not say which is meant.
        return [] if sum("." in flag for flag in flags) > 1 else flags


@dataclass
class Scope:
    holders: Holders
    objects: dict[str, str | None] = field(default_factory=dict)  # variables that are holders
    copies: dict[str, list[str]] = field(default_factory=dict)  # variables that began as a flag's value
    sources: dict[str, set[str]] = field(default_factory=dict)  # the flags that each was computed from

    def inside(self, function: syntax.Function, class_name: str) -> "Scope":
        inner = Scope(self.holders, dict(self.objects), {}, dict(self.sources))
        if class_name:
            inner.objects["self"] = self.holders.of_class(class_name)
        for parameter in (*function.args.args, *function.args.kwonlyargs):
            inner.sources.pop(parameter.arg, None)
            if parameter.arg != "self":
                declared = map(self.holders.of_class, syntax.type_names(parameter.annotation))
                # Resolution passes take an untyped `view` of the arguments.
                is_view = parameter.arg == "view" and syntax.last_name(parameter.annotation) in ("", "Any")
                by_name = ARGUMENTS if is_view else self.holders.of_variable(parameter.arg)
                inner.objects[parameter.arg] = next(filter(None, declared), by_name)
        return inner

    def bind(self, variable: str, value: ast.expr) -> None:
        if sources := self.depends_on(value):
            self.sources[variable] = self.sources.get(variable, set()) | sources
        self.objects[variable] = self.holder(value)
        if flags := self.flags(value):
            self.copies[variable] = flags

    def holder(self, node: ast.AST) -> str | None:
        if isinstance(node, ast.Name):
            return self.objects.get(node.id) or self.holders.of_variable(node.id)
        if isinstance(node, ast.Attribute):
            if isinstance(node.value, ast.Call) and (found := self._fetched(node.value, node.attr)):
                return found
            group = self.holders.groups.get((self.holder(node.value) or "", node.attr))
            return group or self.holders.of_variable(node.attr)
        if isinstance(node, ast.Call):
            name = syntax.last_name(node)
            if len(node.args) == 1 and name.endswith(("copy", "view", "resolved", "replace")):
                return self.holder(node.args[0])
            return self._fetched(node)
        return None

    def _fetched(self, call: ast.Call, part: str = "") -> str | None:
        """`get_schedule()` gives a `Schedule`, and `get_exec().graph` an `ExecGraph`."""
        if call.args or not isinstance(call.func, ast.Name) or not call.func.id.startswith("get_"):
            return None
        return self.holders.of_class(call.func.id.removeprefix("get_").removeprefix("global_") + part)

    def flags(self, node: ast.AST) -> list[str]:
        """The flags that this very expression reads. Two flags can set one field."""
        if variable := variable_in(node):
            return [variable]
        if isinstance(node, ast.Attribute) and node.attr in self.holders.flags:
            return self.holders.held(self.holder(node.value), node.attr)
        if isinstance(node, ast.Call):
            match node:
                case ast.Call(ast.Name("getattr"), [holder, ast.Constant(str(attribute)), *_]):
                    return self.holders.held(self.holder(holder), attribute)
                case ast.Call(ast.Attribute(inner, "get"), []) if variable := variable_in(inner):
                    return [variable]
        return []

    def depends_on(self, tree: ast.AST) -> set[str]:
        found: set[str] = set()
        pending = [tree]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Name):
                found.update(self.sources.get(node.id, ()))
            elif flags := self.flags(node):
                found.update(flags)
            else:
                pending += syntax.operands(node)
        return found
