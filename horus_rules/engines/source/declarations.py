"""The flags that an engine declares, and which attribute of which class holds each."""

import ast
from collections.abc import Iterator

from horus_rules.engines.source import syntax
from horus_rules.engines.source.classes import Classes, Field
from horus_rules.engines.source.model import Flag, Site
from horus_rules.engines.source.scope import ARGUMENTS, Holders

_DEEPEST_GROUP = 3


class Declarations:
    def __init__(self, classes: Classes, arguments: str, parsers: list[str]) -> None:
        self.flags: dict[str, Flag] = {}
        self.holders = Holders()
        self._classes, self._arguments = classes, arguments
        self._spelled_out = {name for file in parsers for _, name in _described_classes(classes.module(file))}
        self.holders.name(arguments, ARGUMENTS)
        for file in parsers:
            for node in classes.module(file).body:
                if isinstance(node, ast.ClassDef):
                    self._from_fields(file, node)
        for file in parsers:
            self._from_calls(file)

    def _from_fields(self, file: str, node: ast.ClassDef) -> None:
        """Fields that become options with no `add_argument` of their own."""
        every_field = any(_adds_computed_option(call) for call in _add_argument_calls(node))
        every_field |= any(
            _adds_computed_option(call)
            for base in node.bases
            if (found := self._classes.find(syntax.last_name(base), file))
            for call in _add_argument_calls(found[1])
        )
        for field in self._classes.fields(node.name, file).values():
            metadata = field.metadata
            is_described = bool(field.annotations) and ("help" in metadata or "Arg" in ast.dump(field.node))
            if field.name in self.flags or not field.is_settable or not (every_field or is_described):
                continue
            flag = self._declare(field.name, self._classes.site(field.file, field.node), field)
            if "no_cli" not in metadata:
                if "cli_name" not in metadata:
                    flag.options.append("--" + field.name.replace("_", "-"))
                spellings = [metadata.get("cli_name"), *getattr(metadata.get("aliases"), "elts", [])]
                self._spell(flag, field.file, [spelling for spelling in spellings if spelling])

    def _from_calls(self, file: str) -> None:
        module = self._classes.module(file)
        described = dict(_described_classes(module))
        for call in _add_argument_calls(module):
            long = [part for part in call.args if (syntax.string(part) or "").startswith("--")]
            if not long:
                continue
            settings = syntax.keywords(call)
            name = syntax.string(settings.get("dest")) or _name_of(syntax.shown(long[0]))
            flag = self.flags.get(name)
            if flag is None:
                field = self._field_behind(call, described) or self._classes.fields(self._arguments).get(name)
                at_field = field and field.name == name and field.owner != self._arguments
                site = self._classes.site(file, long[0])
                if field and at_field and "default" not in settings:
                    site = self._classes.site(field.file, field.node)
                flag = self._declare(name, site, field)
                if "default" in settings and not (field and isinstance(settings["default"], ast.Call)):
                    flag.default = self._classes.constant(settings["default"], file)
                elif flag.default is None:
                    action = syntax.string(settings.get("action")) or ""
                    flag.default = {"store_true": "False", "store_false": "True"}.get(action)
            flag.help = flag.help or " ".join(syntax.prose(settings.get("help")).split())
            self._spell(flag, file, call.args)

    def _field_behind(self, call: ast.Call, described: dict[str, str]) -> Field | None:
        """The field in `add_argument("--x", **cache_kwargs["x"])`."""
        for keyword in call.keywords:
            for node in ast.walk(keyword.value) if keyword.arg is None else ():
                if isinstance(node, ast.Subscript) and (owner := described.get(syntax.dotted(node.value))):
                    return self._classes.fields(owner).get(syntax.string(node.slice) or "")
        return None

    def _spell(self, flag: Flag, file: str, spellings: list[ast.expr]) -> None:
        for node in spellings:
            if (option := syntax.string(node)) and option not in flag.options:
                flag.options.append(option)
                if option.startswith("--") and _name_of(option) != flag.name:
                    flag.aliases[_name_of(option)] = self._classes.site(file, node)

    def _declare(self, name: str, site: Site, field: Field | None) -> Flag:
        flag = self.flags[name] = Flag(name=name, file=site.file, line=site.line)
        nested = "." in name
        if not nested:
            self.holders.hold(ARGUMENTS, name, name)
        if field is None:
            return flag
        flag.default, flag.help = self._classes.default(field), field.help
        if field.owner != self._arguments:
            self.holders.name(field.owner, field.owner)
            self.holders.hold(field.owner, field.name, name)
        group = self._classes.group_of(field)
        # A second copy of a top-level config, such as the draft model's, would blur whose field is meant.
        if group and name.count(".") < _DEEPEST_GROUP and not (nested and group in self._spelled_out):
            self.holders.nest(field.owner, field.name, name)
            self.holders.nest(name.rpartition(".")[0] or ARGUMENTS, field.name, name)
            for inner in self._classes.fields(group, field.file).values():
                if inner.is_settable:
                    self.holders.hold(name, inner.name, f"{name}.{inner.name}")
                    self._declare(f"{name}.{inner.name}", self._classes.site(inner.file, inner.node), inner)
        return flag


def _name_of(option: str) -> str:
    return option.removeprefix("--").replace("-", "_")


def _add_argument_calls(tree: ast.AST) -> list[ast.Call]:
    calls = (n for n in ast.walk(tree) if isinstance(n, ast.Call) and syntax.last_name(n) == "add_argument")
    return sorted(calls, key=lambda call: call.lineno)


def _adds_computed_option(call: ast.Call) -> bool:
    return any(syntax.prose(part) == "--{}" for part in call.args)


def _described_classes(module: ast.Module) -> Iterator[tuple[str, str]]:
    """Each `cache_kwargs = get_kwargs(CacheConfig)`."""
    for node in ast.walk(module):
        match node:
            case ast.Assign([ast.Name(variable)], ast.Call(args=[ast.Name(described)])):
                yield variable, described
