"""The built-in functions. The checker, the editor's help and docs/functions.md all read this table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from horus_rules.lang.functions import arranging, intervals, scalars, series, summaries
from horus_rules.lang.functions.baseline import in_baseline
from horus_rules.lang.ir import Value


@dataclass(frozen=True)
class Function:
    usage: str
    doc: str
    apply: Callable[..., Value]
    arity: range = range(1, 2)
    keyed: bool = False  # its comprehension may end in `by KEY`

    @property
    def name(self) -> str:
        return self.usage.partition("(")[0]


_TWO, _THREE, _SOME, _SEVERAL = range(2, 3), range(3, 4), range(1, 100), range(2, 100)


def _extreme(name: str, *values: Value) -> Value:
    if len(values) > 1:
        return scalars.extreme(name, *map(arranging.unkeyed, values))
    if arranging.is_keyed(values[0]):
        return arranging.pick(values[0], descending=name == "max")
    return summaries.statistic(name, values[0])


TOPICS = {
    "Summaries": [
        Function("count(xs)", "How many elements.", summaries.count),
        Function("sum(xs)", "Their total.", partial(summaries.statistic, "sum")),
        Function("mean(xs)", "Their arithmetic mean.", partial(summaries.statistic, "mean")),
        Function("median(xs)", "The 50th percentile.", partial(summaries.statistic, "median")),
        Function(
            "percentile(xs, 99%)",
            "That percentile, interpolated between the two nearest elements.",
            summaries.percentile,
            _TWO,
        ),
        Function(
            "stdev(xs)",
            "The sample standard deviation. Missing for fewer than two.",
            partial(summaries.statistic, "stdev"),
        ),
        *(
            Function(
                f"{name}(xs), {name}(a, b) or {name}(x for x in xs by key)",
                f"The {most} value, ignoring missing ones. With `by`, the element whose key is {most}.",
                partial(_extreme, name),
                _SOME,
                keyed=True,
            )
            for name, most in (("min", "least"), ("max", "greatest"))
        ),
        Function("any(conditions)", "Whether one holds.", partial(summaries.quantifier, "any")),
        Function("all(conditions)", "Whether each holds.", partial(summaries.quantifier, "all")),
        Function(
            "commonest(xs)", "The most frequent element; of several, the smallest.", summaries.commonest
        ),
    ],
    "Grouping and ordering": [
        Function("distinct(xs)", "Each element once, in rising order.", arranging.distinct),
        Function(
            "group(x for x in xs by key)",
            "A group for each key, in rising order, with `key`, `items` and `count`. None is a key too.",
            arranging.group,
            keyed=True,
        ),
        Function(
            "sorted(x for x in xs by key)",
            "The elements in rising order of their keys, or of themselves. Missing keys come last.",
            arranging.in_order,
            keyed=True,
        ),
        Function(
            "top(5, x for x in xs by key)",
            "The elements with the greatest keys, greatest first. Those with no key are left out.",
            arranging.top,
            _TWO,
            keyed=True,
        ),
        Function(
            "range(1, n)",
            "The whole numbers from the first to just below the second.",
            arranging.counting,
            _TWO,
        ),
    ],
    "Intervals": [
        Function(
            "covered(events)",
            "The length of their union inside the window, on each device, added over devices.",
            intervals.covered,
        ),
        Function("longest(events)", "The one with the greatest duration.", intervals.longest),
        Function(
            "union(events)",
            "The time in which any runs, as disjoint intervals inside the window.",
            partial(intervals.sweep, "union"),
        ),
        Function(
            "intersection(events, others)",
            "The parts of that union in which one of the others runs too.",
            partial(intervals.sweep, "intersection"),
            _TWO,
        ),
        Function(
            "difference(events, others)",
            "The parts of that union in which none of the others runs.",
            partial(intervals.sweep, "difference"),
            _TWO,
        ),
        Function(
            "interval(event, start, end)",
            "An interval on that event's device. Missing if it would end before it starts.",
            intervals.interval,
            _THREE,
        ),
    ],
    "Sequences and chains": [
        Function(
            "stretches(x for x in xs by key)",
            "Each longest stretch of elements that follow one another by `next`, with an equal key if one is "
            "given. A stretch is an interval, with `first`, `last`, `items` and `count`.",
            series.stretches,
            keyed=True,
        ),
        Function(
            'sequences(k for k in kernels by k.family, "norm quant? gemm")',
            "The stretches whose keys spell the pattern, leftmost first and with no overlap.",
            series.sequences,
            _TWO,
            keyed=True,
        ),
        Function(
            "transitive(span.parent)",
            "Every node that one or more steps along the last edge lead to, each once.",
            lambda edge: edge,  # the checker takes it apart
        ),
    ],
    "Numbers": [
        Function("abs(x)", "Its magnitude.", scalars.magnitude),
        Function("floor(x)", "Rounded down.", partial(scalars.whole, "floor")),
        Function("ceil(x)", "Rounded up.", partial(scalars.whole, "ceil")),
        Function(
            "round(x)", "The nearest whole number; a half goes away from 0.", partial(scalars.whole, "round")
        ),
        Function("mod(a, b)", "The remainder, with the sign of `b`.", scalars.remainder, _TWO),
        Function(
            "pow(x, 2)", "That power. Missing where it is no real number.", partial(scalars.real, "pow"), _TWO
        ),
        Function("log2(x)", "The logarithm to base 2. Missing unless x > 0.", partial(scalars.real, "log2")),
        Function(
            "number(x)",
            "A share as 1.5 and not 150%, or the number that a text spells. `x * 100%` goes the other way.",
            scalars.number,
        ),
    ],
    "Text": [
        Function('matches(text, "pattern")', "Whether an RE2 pattern occurs in it.", scalars.matches, _TWO),
        Function(
            'extract(text, "pattern")',
            "The pattern's first group, else all that it matched. Missing if that is nothing.",
            scalars.extract,
            _TWO,
        ),
    ],
    "Missing values and other runs": [
        Function("coalesce(a, b)", "The first that is not missing.", scalars.coalesce, _SEVERAL),
        Function(
            "optional(x)", "The same value, without making the rule need what it reads.", scalars.optional
        ),
        Function(
            "baseline(x)", "The same expression, computed on the run given by `--baseline`.", in_baseline
        ),
    ],
}
FUNCTIONS = {function.name: function for functions in TOPICS.values() for function in functions}

# What other languages call them.
OTHER_NAMES = {
    **{"len": "count", "avg": "mean", "average": "mean", "quantile": "percentile", "std": "stdev"},
    **{"set": "distinct", "unique": "distinct", "groupby": "group", "sort": "sorted", "runs": "stretches"},
    **{"int": "floor", "float": "number", "sqrt": "pow", "search": "matches", "overlap": "intersection"},
}
