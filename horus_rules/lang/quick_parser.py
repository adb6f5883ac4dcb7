"""Parses text that has no mistake, on Lark's tables and to Lark's trees, in a fraction of Lark's time.

Lark's own loop counts lines and columns, and carries them through each of the ten levels of precedence that
an operand passes. It is still the one to explain a mistake.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from lark import Lark, Token
from lark.grammar import Rule
from lark.parse_tree_builder import ParseTreeBuilder

from horus_rules.lang.source import Syntax

_END, _IGNORED = "$END", "__IGNORE"


class _Reduction(NamedTuple):
    symbol: str
    size: int
    build: Callable[[list[Any]], Syntax] | None  # none where the one child stands for the whole


class QuickParser:
    def __init__(self, lark: Lark, start: str) -> None:
        table = lark.parse_interactive("", start).parser_state.parse_conf
        self._first, self._last = table.start_state, table.end_state
        builder = ParseTreeBuilder(lark.rules, lark.options.tree_class, maybe_placeholders=True)  # type: ignore[no-untyped-call]
        builds = builder.create_callback()  # type: ignore[no-untyped-call]
        steps = {rule: _reduction(rule, build) for rule, build in builds.items()}
        # For each state and symbol, the next state or a reduction.
        self._moves: dict[int, dict[str, Any]] = {
            state: {str(symbol): steps.get(step, step) for symbol, (_, step) in moves.items()}
            for state, moves in table.states.items()
        }
        self._keywords = {t.pattern.value: t.name for t in lark.terminals if t.pattern.value.isidentifier()}
        others = (each for each in lark.terminals if each.pattern.value not in self._keywords)
        longest_first = sorted(others, key=lambda each: (-each.priority, -each.pattern.max_width))
        patterns = (f"(?P<{each.name}>{each.pattern.to_regexp()})" for each in longest_first)
        self._words = re.compile("|".join([*patterns, r"(?s:.)", r"(?P<_>\Z)"]))

    def parse(self, text: str, start: int = 0, end: int | None = None) -> Syntax | None:
        """None at the first mistake."""
        moves, states, starts, reached = self._moves, [self._first], list[int](), start
        values: list[Any] = []
        for word in self._words.finditer(text, start, len(text) if end is None else end):
            kind = word.lastgroup or ""
            if kind.startswith(_IGNORED):
                continue
            if kind == "_":
                kind = _END
            elif kind == "NAME" and (keyword := self._keywords.get(word[0])) in moves[states[-1]]:
                kind = keyword
            while type(move := moves[states[-1]].get(kind)) is _Reduction:
                symbol, size, build = move
                if not size:  # an empty file
                    return None
                if build:
                    tree = build(values[-size:])
                    if (meta := tree.meta).empty:
                        meta.start_pos, meta.end_pos, meta.empty = starts[-size], reached, False
                    values[-size:], starts[-size:] = [tree], [starts[-size]]
                states[-size:] = [moves[states[-size - 1]][symbol]]
                if kind == _END and states[-1] == self._last:
                    whole: Syntax = values[-1]
                    return whole
            if move is None:
                break
            states.append(move)
            starts.append(word.start())
            values.append(Token(kind, word[0], word.start()))
            reached = word.end()
        return None


def _reduction(rule: Rule, build: Callable[[list[Any]], Syntax]) -> _Reduction:
    is_one_tree = [not each.is_term and not each.name.startswith("_") for each in rule.expansion] == [True]
    passes_on = is_one_tree and rule.options.expand1 and not rule.alias
    return _Reduction(str(rule.origin.name), len(rule.expansion), None if passes_on else build)
