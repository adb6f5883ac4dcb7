"""Compares what servers say of their own flags."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from horus_rules.engines.controls import CONTROLS, VOLATILE
from horus_rules.lab.verify.records import Design, Run, finished

Flags = dict[str, str]


def plain(value: str | None) -> str:
    """So that two spellings of one value are equal."""
    text = str(value).lower().removeprefix("torch.")
    with suppress(ValueError, TypeError):
        match json.loads(text):
            case list(items):  # many are sets, in an order that each process draws anew
                return json.dumps(sorted(items, key=str))
            case bool(switch):
                return str(float(switch))
            case int(number) | float(number):
                return str(float(number))
    return text


def stated(run: Run) -> Flags:
    """What the server showed and, where it showed nothing, what it was given."""
    return run.served.requested | run.served.effective if run.served else {}


def is_a_setting(name: str, design: Design) -> bool:
    """Not a name of one start, nor what follows from the cache's size."""
    is_ignored = VOLATILE.search(name) or any(fnmatchcase(name, each) for each in design.ignore_flags)
    return not (is_ignored or CONTROLS[design.engine].sized.fullmatch(name))


def settings_of(run: Run, design: Design, runs: list[Run]) -> Flags:
    """A flag with a new value at every start is no setting either, though we did not know it by name."""
    shown = [each.served.effective for each in finished(runs) if each.served]
    return {
        name: value
        for name, value in stated(run).items()
        if is_a_setting(name, design) and not len({each.get(name) for each in shown}) == len(shown) > 2
    }


def usual(all_flags: Sequence[Flags]) -> Flags:
    """The commonest value of each among the starts of one arm; of equals, the earliest."""
    names = dict.fromkeys(name for flags in all_flags for name in flags)
    commonest = {name: Counter(flags.get(name) for flags in all_flags).most_common(1)[0][0] for name in names}
    return {name: value for name, value in commonest.items() if value is not None}


def differences(a: Flags, b: Flags) -> dict[str, tuple[str | None, str | None]]:
    pairs = ((name, a.get(name), b.get(name)) for name in sorted(a.keys() | b.keys()))
    return {name: (x, y) for name, x, y in pairs if x != y and plain(x) != plain(y)}
