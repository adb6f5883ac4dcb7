"""Rule files to test with: the built-in ones, and random ones drawn from the grammar."""

import functools
import itertools
import math
from collections import defaultdict

from horus_rules.lang.formatting.style import leaves
from horus_rules.lang.parser import parser
from horus_rules.lang.source import Source
from horus_rules.resources import RULES

SAMPLES = {
    "NAME": ["d", "k", "kernels", "duration", "count", "devices", "Kernel", "a_rather_long_name_for_a_thing"],
    "QUANTITY": ["0", "5us", "2.5%", ".5", "1e3", "1_000", "2GiB"],
    "STRING": [
        '""',
        '"a # b"',
        "'it\\'s'",
        '"{count(d.kernels)}  ran\t{{"',
        '"{flag("x")} 🚀"',
        f'"{"long " * 14}"',
    ],
    "CODE": ["```x```", '```python\n\tif a:  \n\n\n    # "b"\n```'],
}


@functools.cache
def built_in():
    return [Source.read(path) for path in sorted(RULES.rglob("*.horus"))]


def words_of(text):
    return [str(word) for word in leaves(parser(keep_all_tokens=True).parse(text, start="file"))]


def random_words(rng):
    """The grammar's shift/reduce choices mean that a few of these do not parse."""
    kinds = ["imports", "definition", "param", "metric", "evidence", "rule", "rule", "test"]
    return [word for kind in rng.sample(kinds, 3) for word in _derive(rng, kind, 16)]


def _derive(rng, symbol, depth):
    expansions, heights = _grammar()
    if symbol not in expansions:
        return [
            rng.choice(SAMPLES[symbol]) if symbol in SAMPLES else parser().get_terminal(symbol).pattern.value
        ]
    lowest = min(expansions[symbol], key=lambda each: _height(each, heights))
    passes_through = len(lowest) == 1 and heights[symbol] > 1 and symbol in _LEVELS
    chosen = (
        lowest if depth <= 0 or (passes_through and rng.random() < 0.75) else rng.choice(expansions[symbol])
    )
    if depth > 8 and symbol.startswith("__"):  # a repetition, which would seldom go on by chance
        chosen = rng.choice([chosen, *(each for each in expansions[symbol] if each[0] == symbol)])
    left = depth - (2 if len(chosen) > 1 else 0)
    return [word for each in chosen for word in _derive(rng, each, left)]


def scattered(rng, words):
    """The words with random white space and comments between them, and those comments."""
    numbers, comments = itertools.count(), []

    def comment():
        comments.append(f'#{rng.choice(["", " ", "# "])}note {next(numbers)} "(')
        return comments[-1] + rng.choice(["\n", " \n", "\n\n\n"])

    def gap():
        space = rng.choice([" ", " ", "  ", "\t", "\n", "\n\n", "\n \n\n  "])
        return space + "".join(comment() + rng.choice(["", "\t"]) for _ in range(2) if rng.random() < share)

    share = rng.choice([0, 0.02, 0.3])
    text = "".join(gap() + word for word in words) + gap()
    return rng.choice(["", "\ufeff"]) + text.rstrip(rng.choice(["", "\n"])).replace(
        "\n", rng.choice(["\n", "\r\n"])
    ), comments


_LEVELS = {"expression", "disjunction", "conjunction", "negation", "comparison", "sum", "product", "signed"}


@functools.cache
def _grammar():
    expansions = defaultdict(list)
    for rule in parser().rules:
        expansions[str(rule.origin.name)].append([str(symbol.name) for symbol in rule.expansion])
    heights = dict.fromkeys(expansions, math.inf)
    for _ in expansions:
        for name, choices in expansions.items():
            heights[name] = 1 + min(_height(each, heights) for each in choices)
    return dict(expansions), heights


def _height(expansion, heights):
    return max((heights.get(symbol, 0) for symbol in expansion), default=0)
