"""Warns of names that nothing uses, and of lets that hide another name."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from horus_rules.graph.schema import NODES
from horus_rules.lang.blocks import Block
from horus_rules.lang.functions import FUNCTIONS
from horus_rules.lang.modules import Module
from horus_rules.lang.parser import parse_file, split_message, subtrees, tokens
from horus_rules.lang.program import Program
from horus_rules.lang.scope import Definition
from horus_rules.lang.source import Problem, RuleError, Source, Syntax

# The clauses whose strings hold {expressions}.
_MESSAGES = ("say", "otherwise", "warn", "advice", "risk", "cost", "rollback", "missing", "how")


def unused_names(module: Module, program: Program) -> Iterator[Problem]:
    source = module.scope.source
    for rule in (Block(syntax, module.scope) for syntax in module.all("rule")):
        yield from () if rule.skipped else _unused_in(rule)
    if parse_file(source).skipped:
        return
    used = _names_read(parse_file(source).declarations, source)
    for imported in (each for clause in module.all("imports") for each in subtrees(clause)[1:]):
        if (name := tokens(imported)[-1]) not in used:
            yield Problem(source.place(name), f"`{name}` is imported but never used; drop it")
    if not module.all("rule"):  # its parameters are there to be imported
        return
    elsewhere = [each.scope.names.maps[0].values() for each in program.modules if each is not module]
    for name in (tokens(clause)[0] for clause in module.all("param")):
        if name not in used and not any(module.declared[name] in bindings for bindings in elsewhere):
            yield Problem(source.place(name), f"the parameter `{name}` is never used; use it or drop it")


def hiding_lets(rule: Block) -> Iterator[Problem]:
    for name in (tokens(clause)[0] for clause in rule.all("let")):
        is_function = name in FUNCTIONS or isinstance(rule.scope.names.get(name), Definition)
        if is_function or name in NODES:
            hidden = "function" if is_function else "collection"
            yield Problem(rule.scope.source.place(name), f"this let hides the {hidden} `{name}`; rename it")


def parts_of(syntax: Syntax, source: Source) -> Iterator[Syntax]:
    """Its subtrees, with the expressions inside a message in place of the message."""
    for part in subtrees(syntax):
        if part.data != "text":
            yield part
        elif syntax.data in _MESSAGES:
            for string in tokens(part):
                with suppress(RuleError):  # the checker reports it
                    yield from (each for each in split_message(source, string) if not isinstance(each, str))


def _unused_in(rule: Block) -> Iterator[Problem]:
    source, lets = rule.scope.source, rule.all("let")
    rest = [clause for clause in subtrees(rule.syntax) if clause.data != "let"]
    used = _names_read(rest, source)
    for let in reversed(lets):
        if (name := tokens(let)[0]) not in used:
            yield Problem(source.place(name), f"the let `{name}` is never used; use it or drop it")
        used |= _names_read([let], source)
    for name in (tokens(clause)[0] for clause in rule.all("param")):
        if name not in used:
            yield Problem(source.place(name), f"the parameter `{name}` is never used; use it or drop it")


def _names_read(trees: Iterable[Syntax], source: Source) -> set[str]:
    """Less those that a comprehension or a definition binds itself."""
    found: set[str] = set()
    pending = [(tree, frozenset[str]()) for tree in trees]
    while pending:
        tree, bound = pending.pop()
        parts = list(parts_of(tree, source))
        if tree.data in ("name", "call", "watch") and tokens(tree)[0] not in bound:
            found.add(tokens(tree)[0])
        # A comprehension's element comes first, but sees all of its variables.
        for part in [*parts[1:], parts[0]] if tree.data == "comprehension" else parts:
            pending.append((part, bound))
            if part.data in ("iteration", "parameter"):
                bound |= {tokens(part)[0]}
    return found
