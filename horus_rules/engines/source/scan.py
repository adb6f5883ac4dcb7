"""Walks one file, noting each read of a flag, each rewrite and each launch, with the conditions above it."""

import ast
import gc
import re
from dataclasses import dataclass, field

from horus_rules.engines.source import environment, kernels, messages, syntax, writes
from horus_rules.engines.source.model import Launch, Site
from horus_rules.engines.source.scope import ARGUMENTS, Holders, Scope

Guard = tuple[tuple[ast.expr, bool], ...]  # tests, each with the outcome that leads here

_ATTRIBUTE = re.compile(r"\.(\w+)")
_FROM_LIBRARY = re.compile(rf"from (?:vllm\.)?(?:{kernels.LIBRARIES.pattern})\S* import (\([^)]*|.*)")
_IMPORT = re.compile(r"import [\w. ]+")
_WORD = re.compile(r"\w+")
_GETTER = re.compile(r"get_\w+\(\)")
_TELLTALES = ("](", "ops.", "envs.", "environ", "getenv", "env_var", "logger.warn")
_LONGEST_TEXT = 400


@dataclass
class Findings:
    reads: list[tuple[str, Site]] = field(default_factory=list)
    rewrites: list[tuple[str, Site]] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    triton_kernels: set[str] = field(default_factory=set)
    variable_defaults: dict[tuple[str, str, int], str | None] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def scan(holders: Holders, texts: dict[str, str]) -> Findings:
    findings = Findings()
    collecting = gc.isenabled()
    gc.disable()  # trees have no cycles, and looking for some doubles the time
    try:
        for file, text in texts.items():
            try:
                _File(file, text, holders, findings).walk()
            except syntax.UNPARSABLE as error:
                findings.warnings.append(f"{file} was skipped: it cannot be parsed ({error})")
    finally:
        if collecting:
            gc.enable()
    return findings


@dataclass(frozen=True)
class _Choice:
    """A value that a branch gives a local variable."""

    block: list[ast.stmt]
    at: int
    guard: Guard
    value: ast.expr


@dataclass(frozen=True)
class _Place:
    scope: Scope
    function: str = ""
    returned: set[str] = field(default_factory=set)
    class_name: str = ""  # set in a class's own body
    choices: dict[str, list[_Choice]] = field(default_factory=dict)


class _File:
    def __init__(self, file: str, text: str, holders: Holders, findings: Findings) -> None:
        self._file, self._text, self._holders, self._findings = file, text, holders, findings
        self._lines = text.split("\n")
        self._imports: dict[str, str] = {}
        wrappers = {name for names in _FROM_LIBRARY.findall(text) for name in re.findall(r"\w{3,}", names)}
        aliases = [
            name
            for line in _IMPORT.findall(text)
            if kernels.LIBRARIES.search(line)
            for name in line.split()[-1:]
        ]
        self._telltales = (
            *_TELLTALES,
            *{f"{name}(" for name in wrappers},
            *{f"{name}." for name in {*aliases, *wrappers}},
        )

    def walk(self) -> None:
        self._block(syntax.parse_only(self._text, self._matters).body, _Place(Scope(self._holders)), ())

    def _matters(self, function: str) -> bool:
        if (
            any(map(function.__contains__, self._telltales))
            or "server_args" in function
            or "(view" in function
        ):
            return True
        nearby = "config" in self._file or "arg" in self._file
        could_hold = nearby or "_config" in function or "_args" in function or _GETTER.search(function)
        return bool(could_hold) and not self._holders.flags.keys().isdisjoint(_ATTRIBUTE.findall(function))

    def _is_idle(self, statement: ast.stmt, scope: Scope) -> bool:
        """Most statements can be passed over by their text, which is far quicker than walking them."""
        text = " ".join(self._lines[statement.lineno - 1 : statement.end_lineno])
        if any(map(text.__contains__, self._telltales)) or "logger." in text:
            return False
        words = _WORD.findall(text)
        return self._holders.flags.keys().isdisjoint(words) and scope.sources.keys().isdisjoint(words)

    def _block(self, block: list[ast.stmt], place: _Place, guard: Guard, is_branch: bool = False) -> None:
        in_if = is_branch
        for position, statement in enumerate(block):
            if in_if and isinstance(statement, ast.Assign):
                for target, value in writes.assigned(statement.targets, statement.value):
                    if isinstance(target, ast.Name):
                        place.choices.setdefault(target.id, []).append(_Choice(block, position, guard, value))
            if isinstance(statement, syntax.Function):
                self._function(statement, place)
            elif isinstance(statement, ast.ClassDef):
                self._block(statement.body, _Place(place.scope, class_name=statement.name), ())
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                self._imports.update(kernels.imported(statement))
            elif isinstance(statement, ast.If):
                self._expression(statement.test, place, guard)
                self._block(statement.body, place, (*guard, (statement.test, True)), True)
                self._block(statement.orelse, place, (*guard, (statement.test, False)), True)
                if _leaves(statement.body) != _leaves(statement.orelse):  # an early return guards the rest
                    guard = (*guard, (statement.test, _leaves(statement.orelse)))
                    is_branch = True
            elif hasattr(statement, "body") or isinstance(statement, ast.Match):
                self._compound(statement, place, guard)
            elif self._is_idle(statement, place.scope):
                if isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Name):
                    place.scope.objects[target.id] = place.scope.holder(statement.value)
            else:
                self._simple(block, position, place, guard, is_branch)

    def _function(self, function: syntax.Function, place: _Place) -> None:
        if kernels.is_triton_kernel(function):
            self._findings.triton_kernels.add(function.name)
            return
        scope = place.scope.inside(function, place.class_name)
        name = ".".join(filter(None, (place.class_name or place.function, function.name)))
        source = "\n".join(self._lines[function.lineno : function.end_lineno])
        returned = set(re.findall(r"return (\w+)$", source, re.MULTILINE))
        self._block(function.body, _Place(scope, name, returned), ())

    def _compound(self, statement: ast.AST, place: _Place, guard: Guard) -> None:
        for _, part in ast.iter_fields(statement):
            parts = part if isinstance(part, list) else [part]
            if parts and isinstance(parts[0], ast.stmt):
                self._block(parts, place, guard)
                continue
            for node in parts:
                if isinstance(node, ast.match_case) and isinstance(statement, ast.Match):
                    pattern = ast.Name(ast.unparse(node.pattern), ast.Load())
                    test = ast.Call(ast.Name("matches", ast.Load()), [statement.subject, pattern], [])
                    self._block(node.body, place, (*guard, (test, True)), True)
                elif isinstance(node, ast.ExceptHandler):
                    caught = [node.type] if node.type else []
                    test = ast.Call(ast.Name("raised", ast.Load()), caught, [])
                    self._block(node.body, place, (*guard, (test, True)), True)
                elif isinstance(node, ast.AST):
                    self._expression(node, place, guard)

    def _simple(self, block: list[ast.stmt], at: int, place: _Place, guard: Guard, is_branch: bool) -> None:
        statement, scope = block[at], place.scope
        self._expression(statement, place, guard)
        for flags, value, line in writes.writes_in(statement, scope, place.returned):
            sites = [self._site(line, place, guard, value, messages.betraying(block, at, flags, is_branch))]
            # In `config.flag = chosen`, the decisions were made where `chosen` was set.
            for choice in place.choices.get(syntax.dotted(value), []):
                if (
                    choice.block is not block
                    and not scope.flags(choice.value)
                    and _can_both_hold(choice.guard, guard)
                ):
                    both = tuple(dict.fromkeys((*choice.guard, *guard)))
                    # Its message proves the rewrite only if the variable is sure to be stored.
                    is_kept = set(guard) <= set(choice.guard) or flags[0] in scope.copies.get(
                        syntax.dotted(value), []
                    )
                    logs = messages.betraying(choice.block, choice.at, flags, True) if is_kept else []
                    sites.append(self._site(choice.block[choice.at].lineno, place, both, choice.value, logs))
            self._findings.rewrites += [(flag, site) for site in sites for flag in flags]
        if isinstance(statement, ast.Assign):
            for target, value in writes.assigned(statement.targets, statement.value):
                if isinstance(target, ast.Name):
                    scope.bind(target.id, value)
        elif isinstance(statement, ast.AnnAssign) and statement.value and not place.class_name:
            if isinstance(statement.target, ast.Name):
                scope.bind(statement.target.id, statement.value)
        elif is_branch and len(block) == 2 and _leaves(block) and (message := messages.message_of(statement)):
            self._fallback(message, statement.lineno, block[-1], place, guard)

    def _fallback(self, message: str, line: int, leaving: ast.stmt, place: _Place, guard: Guard) -> None:
        """A branch that only gives up, with a message that names one flag."""
        named = {
            f for name in messages.names_in_fallback(message) for f in self._holders.held(ARGUMENTS, name)
        }
        if len(named) == 1 and not any(writes.writes_in(leaving, place.scope, place.returned)):
            self._findings.rewrites.append((named.pop(), self._site(line, place, guard, None, [message])))

    def _expression(self, tree: ast.AST, place: _Place, guard: Guard) -> None:
        pending = [tree]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Attribute | ast.Subscript):
                if isinstance(node.ctx, ast.Load):
                    self._read(node, place)
            elif isinstance(node, ast.Call):
                if variable := environment.variable_in(node):
                    key = (variable, self._file, node.args[0].lineno)
                    self._findings.variable_defaults[key] = environment.default_in(node)
                if variable or isinstance(node.func, ast.Name):
                    self._read(node, place)
                if kernel := kernels.launched_by(node, self._imports):
                    self._findings.launches.append(Launch(kernel, self._site(node.lineno, place, guard)))
            pending += syntax.operands(node)

    def _read(self, node: ast.expr, place: _Place) -> None:
        for flag in place.scope.flags(node):
            named_at = node.args[0].lineno if isinstance(node, ast.Call) else node.end_lineno or node.lineno
            self._findings.reads.append((flag, self._site(named_at, place, ())))

    def _site(
        self,
        line: int,
        place: _Place,
        guard: Guard,
        value: ast.expr | None = None,
        logs: list[str] | None = None,
    ) -> Site:
        inputs = [test for test, _ in guard] + ([value] if value else [])
        return Site(
            self._file,
            line,
            place.function,
            guard=_condition(guard),
            value=ast.unparse(value) if value else None,
            log=logs[0] if logs else None,
            code=self._lines[line - 1].strip()[:_LONGEST_TEXT],
            depends_on=tuple(sorted({flag for node in inputs for flag in place.scope.depends_on(node)})),
            other_logs=tuple(logs[1:]) if logs else (),
        )


def _leaves(block: list[ast.stmt]) -> bool:
    """Raising is left out: a server that runs has passed every such check."""
    return bool(block) and isinstance(block[-1], ast.Return | ast.Continue | ast.Break)


def _can_both_hold(first: Guard, second: Guard) -> bool:
    return not any((test, not outcome) in second for test, outcome in first)


def _condition(guard: Guard) -> str | None:
    terms = [test if outcome else syntax.negated(test) for test, outcome in guard]
    return ast.unparse(ast.BoolOp(ast.And(), terms) if len(terms) > 1 else terms[0]) if terms else None
