"""The built-in functions in plain Python. Those that take `by` are given pairs of an element and its key."""

import math
import re
import statistics
from collections import Counter

from .world import Interval, Node, covered, overlaid, place


def rank(value):
    """Orders any values of one type, and tells equal ones. Missing values come last."""
    if value is None:
        return (1,)
    if isinstance(value, dict):
        fields = [rank(each) for each in value.values() if not isinstance(each, list)]
        return (0, *fields, *([place(value.owner)] if isinstance(value, Interval) else []))
    return 0, value.id if isinstance(value, Node) else value


def known(values):
    return [value for value in values if value is not None]


def holds(value):
    return value not in (None, False, "false", "0", "none", "")


def groups(pairs):
    keys = {rank(key): key for _, key in pairs}
    members = {each: [x for x, key in pairs if rank(key) == each] for each in keys}
    return [{"key": keys[each], "count": len(members[each]), "items": members[each]} for each in sorted(keys)]


def in_order(pairs, descending=False):
    by_element = sorted(pairs, key=lambda pair: rank(pair[0]))
    return [x for x, _ in sorted(by_element, key=lambda pair: rank(pair[1]), reverse=descending)]


def first(pairs, descending, most=1):
    return in_order([pair for pair in pairs if pair[1] is not None], descending)[:most]


def stretches(pairs):
    return [_stretch(chain) for chain in _chains({x: rank(key) for x, key in pairs})]


def sequences(pairs, pattern):
    keys, word = dict(pairs), r"[A-Za-z_]\w*"
    letters = {each: chr(0x100 + number) for number, each in enumerate(re.findall(word, pattern))}
    spelled = re.sub(word, lambda found: letters[found[0]], pattern).replace(" ", "")
    found = [
        chain[match.start() : match.end()]
        for chain in _chains(dict.fromkeys(keys, True))
        for match in re.finditer(spelled, "".join(letters.get(keys[x], "-") for x in chain))
    ]
    return [_stretch(chain) for chain in sorted(found, key=lambda chain: chain[0].id)]


def _chains(keys):
    chains = []
    for node in sorted(keys, key=rank):
        if keys.get(node["previous"]) == keys[node]:
            next(chain for chain in chains if chain[-1] is node["previous"]).append(node)
        else:
            chains.append([node])
    return chains


def _stretch(items):
    start, end = min(x["start"] for x in items), max(x["end"] for x in items)
    return Interval(items[0].owner, start, end, first=items[0], last=items[-1], count=len(items), items=items)


def _percentile(values, share):
    values, position = sorted(values), share * (len(values) - 1)
    below, above = values[math.floor(position)], values[math.ceil(position)]
    return below + (above - below) * (position % 1)


def _commonest(values):
    counts = Counter(values)
    return first([(value, counts[value]) for value in values], descending=True)[0]


def _round(value):
    return int(math.copysign(math.floor(abs(value) + 0.5), value))


def _real(compute):
    def attempt(*values):
        try:
            result = compute(*values)
        except (ValueError, ArithmeticError):
            return None
        return result if math.isfinite(result) else None

    return _strict(attempt)


def _strict(compute):
    return lambda *values: None if any(value is None for value in values) else compute(*values)


def _of_some(compute):
    return lambda values, *more: compute(values, *more) if values else None


def _extract(text, pattern):
    found = re.search(pattern, text, re.ASCII)
    return (found and found[min(found.re.groups, 1)]) or None


PLAIN = {
    "count": len,
    "sum": sum,
    "mean": _of_some(statistics.fmean),
    "median": _of_some(statistics.median),
    "percentile": _of_some(_percentile),
    "stdev": lambda values: statistics.stdev(values) if len(values) > 1 else None,
    "any": lambda values: any(map(holds, values)),
    "all": lambda values: all(map(holds, values)),
    "commonest": _of_some(_commonest),
    "distinct": lambda values: [group["key"] for group in groups([(x, x) for x in values])],
    "range": lambda *ends: [] if None in ends else list(range(*map(math.ceil, ends))),
    "covered": covered,
    "longest": _of_some(lambda events: first([(x, x["duration"]) for x in events], descending=True)[0]),
    "union": lambda events: overlaid(events, [], set.union),
    "intersection": lambda events, others: overlaid(events, others, set.intersection),
    "difference": lambda events, others: overlaid(events, others, set.difference),
    "interval": _strict(lambda on, a, b: Interval(on.owner, _round(a), _round(b)) if a <= b else None),
    "abs": _strict(abs),
    "floor": _strict(math.floor),
    "ceil": _strict(math.ceil),
    "round": _strict(_round),
    "mod": _real(lambda a, b: a % b),
    "pow": _real(math.pow),
    "log2": _real(math.log2),
    "number": _real(lambda value: float(value) if isinstance(value, str) else value),
    "matches": lambda text, pattern: text is not None and bool(re.search(pattern, text, re.ASCII)),
    "extract": _strict(_extract),
    "coalesce": lambda *values: next(iter(known(values)), None),
    "optional": lambda value: value,
}
ARITHMETIC = {
    "add": _strict(lambda a, b: a + b),
    "subtract": _strict(lambda a, b: a - b),
    "multiply": _strict(lambda a, b: a * b),
    "divide": _real(lambda a, b: a / b),
    "negate": _strict(lambda a: -a),
}
