"""Files and the names in them: declarations and imports."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from lark import Token

from horus_rules.errors import InputError, did_you_mean
from horus_rules.lang.annotations import read_annotation
from horus_rules.lang.blocks import Block, plain_text, printable
from horus_rules.lang.checker import check
from horus_rules.lang.declarations import Parameter
from horus_rules.lang.ir import Value
from horus_rules.lang.operators import scalar
from horus_rules.lang.parameters import Overrides, check_parameter
from horus_rules.lang.parser import parse_file, subtrees, tokens
from horus_rules.lang.recovery import names_declared
from horus_rules.lang.scope import Binding, Deferred, Definition, Named, Scope
from horus_rules.lang.source import Errors, RuleError, Source, Syntax, every

SUFFIX = ".horus"


@dataclass
class Module:
    scope: Scope
    runs: bool  # false for a file that is only imported
    declared: dict[str, Binding] = field(default_factory=dict)

    def all(self, *kinds: str) -> list[Syntax]:
        return [each for each in parse_file(self.scope.source).declarations if each.data in kinds]

    def names(self, kind: str) -> list[str]:
        skipped = parse_file(self.scope.source).skipped
        lost = (name for place in skipped for name in names_declared(place.text, kind))
        return [*(str(tokens(each)[0]) for each in self.all(kind)), *lost]


@dataclass
class Loader:
    """`shared` holds what every file sees: the library's names, and all metrics."""

    shared: dict[str, Binding]
    packs: Mapping[str, Path]
    overrides: Overrides
    errors: Errors
    modules: dict[Path, Module] = field(default_factory=dict)
    parameters: list[Parameter] = field(default_factory=list)

    def load(self, sources: tuple[Source, ...], library: tuple[Source, ...] = ()) -> list[Module]:
        given = [self._declare(source, runs=True) for source in (*library, *sources)]
        for module in given[: len(library)]:
            self.shared |= module.declared
        for module in given:
            self._link(module)
        return list(self.modules.values())

    def _declare(self, source: Source, runs: bool) -> Module:
        names: dict[str, Binding] = {}
        module = Module(Scope(source, ChainMap(names, self.shared)), runs)
        self.modules[Path(source.name).resolve()] = module
        parsed = parse_file(source)
        self.errors.add(*map(RuleError, parsed.problems))
        for place in parsed.skipped:
            lost = names_declared(place.text, "def|metric|param")
            module.declared |= dict.fromkeys(lost, Named(place, None))
        for syntax in module.all("definition", "metric", "param"):
            name = tokens(syntax)[0]
            if not isinstance(module.declared.get(name), Named | None):
                self.errors.add(source.error(name, f"`{name}` is defined twice; rename one of them"))
                continue
            module.declared[str(name)] = Named(source.place(name), None)
            with self.errors.caught():
                module.declared[str(name)] = self._binding(syntax, module.scope)
            if syntax.data == "metric":
                self.shared[str(name)] = module.declared[name]
        names |= module.declared
        return module

    def _binding(self, syntax: Syntax, scope: Scope) -> Binding:
        place = scope.source.place(tokens(syntax)[0])
        if syntax.data == "param":
            doc = " ".join(map(plain_text, subtrees(syntax)[1:]))
            return Deferred(place, doc, partial(self._parameter, syntax, scope))
        if syntax.data == "metric":
            block = Block(syntax, scope)
            doc, body = block.text("meaning"), subtrees(block.one("value"))[0]
            return Deferred(place, doc, partial(check, body, scope, lambda value: scalar(printable(value))))
        *heading, body = subtrees(syntax)
        parameters = [each for each in heading if each.data == "parameter"]
        names = [tokens(parameter)[0] for parameter in parameters]
        for repeated in (name for position, name in enumerate(names) if name in names[:position]):
            raise scope.source.error(repeated, f"there are two parameters named `{repeated}`")
        written = [*(subtrees(parameter)[0] for parameter in parameters), *heading[len(parameters) :]]
        types = every(lambda each: read_annotation(each, scope.source), written)
        result = types[-1] if len(types) > len(names) else None
        return Definition(place, dict(zip(names, types, strict=False)), result, body, scope)

    def _parameter(self, syntax: Syntax, scope: Scope) -> Value:
        self.parameters.append(check_parameter(syntax, scope, self.overrides))
        return self.parameters[-1].value

    def _link(self, module: Module) -> None:
        source, names = module.scope.source, module.scope.names.maps[0]
        for syntax in module.all("imports"):
            path, *imported = subtrees(syntax)
            origin = None
            with self.errors.caught():
                origin = self._find(path, source)
            for name, *alias in map(tokens, imported):
                own: Token = alias[0] if alias else name
                if own in names:
                    self.errors.add(
                        source.error(own, f"`{own}` is defined twice; import it `as` another name")
                    )
                    continue
                if origin and name not in origin.declared:
                    cause = (
                        f"`{source.place(path).text}` has no `{name}`{did_you_mean(name, origin.declared)}"
                    )
                    self.errors.add(source.error(name, cause))
                names[str(own)] = (origin and origin.declared.get(name)) or Named(source.place(own), None)

    def _find(self, written: Syntax, source: Source) -> Module:
        """With dots in front, from the file's folder up. Without, a pack or else the file's own folder."""
        text = "".join(tokens(written))
        first, *rest = parts = text.lstrip(".").split(".")
        folder = Path(source.name).parent.joinpath(*[".."] * (len(text) - len(text.lstrip(".")) - 1))
        packs = {name.replace("-", "_"): root for name, root in self.packs.items()}
        in_pack = text[0] != "." and rest and first in packs
        path = (packs[first].joinpath(*rest) if in_pack else folder.joinpath(*parts)).with_suffix(SUFFIX)
        if path.resolve() not in self.modules:
            if not path.is_file():
                nor = f", and no pack `{first}`" * (text[0] != "." and bool(rest) and not in_pack)
                close = did_you_mean(path.stem, (each.stem for each in path.parent.glob(f"*{SUFFIX}")))
                raise source.error(written, f"there is no file {path}{nor}{close}")
            try:
                self._link(self._declare(Source.read(path), runs=False))
            except InputError as error:
                raise source.error(written, str(error)) from None
        return self.modules[path.resolve()]
