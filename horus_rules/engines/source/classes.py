"""An engine's classes and their annotated fields, parsed only when asked for."""

import ast
import re
from dataclasses import dataclass
from itertools import pairwise

from horus_rules.engines.source import syntax
from horus_rules.engines.source.model import Site


@dataclass(frozen=True)
class Field:
    owner: str
    name: str
    file: str
    node: ast.AnnAssign
    docstring: str

    @property
    def metadata(self) -> dict[str, ast.expr]:
        """From `A[type, "help"]`, `A[type, Arg(...)]`, `Field(...)` and `field(...)`."""
        found: dict[str, ast.expr] = {}
        for part in (*self.annotations, self.node.value):
            if isinstance(part, ast.Call) and syntax.last_name(part) in ("Arg", "Field", "field"):
                first = "help" if syntax.last_name(part) == "Arg" else "default"
                found |= dict(zip([first], part.args, strict=False)) | syntax.keywords(part)
            elif part is not self.node.value and part and syntax.prose(part) != "{}":
                found["help"] = part
        return found

    @property
    def annotations(self) -> list[ast.expr]:
        match self.node.annotation:
            case ast.Subscript(value=ast.Name("A" | "Annotated"), slice=ast.Tuple(elts=[_, *rest])):
                return rest
        return []

    @property
    def help(self) -> str:
        return " ".join((self.docstring or syntax.prose(self.metadata.get("help"))).split())

    @property
    def is_settable(self) -> bool:
        derived = "init" in self.metadata and syntax.shown(self.metadata["init"]) == "False"
        constant = syntax.last_name(self.node.annotation) == "ClassVar"
        return not (derived or constant or self.name.startswith("_"))


class Classes:
    def __init__(self, texts: dict[str, str], preferred: list[str]) -> None:
        self._texts = texts
        self._modules: dict[str, ast.Module] = {}
        self._fields: dict[tuple[str, str], dict[str, Field]] = {}
        self._files: dict[str, list[str]] = {}
        # Of two classes with one name, the one beside the parser or among the configs is meant.
        for file in sorted(texts, key=lambda file: (file not in preferred, "config" not in file, len(file))):
            for name in re.findall(r"\nclass (\w+)", "\n" + texts[file]):
                self._files.setdefault(name, []).append(file)

    def module(self, file: str) -> ast.Module:
        if file not in self._modules:
            try:
                self._modules[file] = syntax.parse(self._texts[file])
            except syntax.UNPARSABLE:  # the scan of every file reports it
                self._modules[file] = ast.Module([], [])
        return self._modules[file]

    def site(self, file: str, node: ast.expr | ast.stmt) -> Site:
        return Site(
            file, node.lineno, code=self._texts[file].split("\n", node.lineno)[node.lineno - 1].strip()
        )

    def find(self, name: str, near: str = "") -> tuple[str, ast.ClassDef] | None:
        files = self._files.get(name, [])
        for file in [near] if near in files else files[:1]:
            for node in self.module(file).body:
                if isinstance(node, ast.ClassDef) and node.name == name:
                    return file, node
        return None

    def fields(self, name: str, near: str = "") -> dict[str, Field]:
        """With the inherited ones."""
        if not (found := self.find(name, near)):
            return {}
        file, node = found
        if (file, name) not in self._fields:
            fields = self._fields[file, name] = {}
            for base in node.bases:
                fields |= self.fields(syntax.last_name(base), file)
            for statement, following in pairwise([*node.body, None]):
                if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
                    text = syntax.prose(following.value) if isinstance(following, ast.Expr) else ""
                    fields[statement.target.id] = Field(name, statement.target.id, file, statement, text)
        return self._fields[file, name]

    def group_of(self, field: Field) -> str | None:
        """The config class that a field holds, if it holds one."""
        names = syntax.type_names(field.node.annotation)
        return next((name for name in names if name.endswith("Config") and name in self._files), None)

    def default(self, field: Field) -> str | None:
        metadata, value = field.metadata, field.node.value
        if "fallback" in metadata:
            value = metadata["fallback"]
        elif isinstance(value, ast.Call) and syntax.last_name(value) in ("Field", "field"):
            value = metadata.get("default")
            if factory := metadata.get("default_factory"):
                value = factory.body if isinstance(factory, ast.Lambda) else ast.Call(factory, [], [])
        return self.constant(value, field.file, field.owner) if value else None

    def constant(self, value: ast.expr, file: str, owner: str = "", depth: int = 0) -> str:
        """Follows `Class.NAME` and `NAME` to their value. An enum's member stays as it is."""
        scopes = [(file, self.module(file).body)]
        if isinstance(value, ast.Attribute):
            owner, scopes = syntax.dotted(value.value), []
        if found := self.find(owner, file):
            is_enum = any("Enum" in syntax.last_name(base) for base in found[1].bases)
            scopes = [] if is_enum else [(found[0], found[1].body), *scopes]
            if not is_enum and isinstance(value, ast.Attribute) and depth == 0:
                field = self.fields(owner, file).get(value.attr)
                if field and isinstance(field.node.value, ast.Call | ast.Constant):
                    return self.default(field) or syntax.shown(value)
        for where, body in scopes if syntax.dotted(value) and depth < 4 else []:
            for statement in body:
                match statement:
                    case ast.Assign([ast.Name(name)], assigned) | ast.AnnAssign(ast.Name(name), _, assigned):
                        if name == syntax.last_name(value) and assigned and assigned is not value:
                            return self.constant(assigned, where, owner, depth + 1)
        return syntax.shown(value)
