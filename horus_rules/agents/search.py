"""Optuna over the ranges that a remedy gives. The study is rebuilt from the attempts for each trial."""

import math
import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from horus_rules.agents.campaign import Attempt
from horus_rules.agents.proposals import Proposal, Value
from horus_rules.agents.specialists import Offer
from horus_rules.diagnose.report import Change
from horus_rules.engines.flags import spell

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

_AT_RANDOM, _ASKS = 2, 40  # trials before Optuna models them; tries to draw one that is new
_WIDE, _COARSEST = 4, 256


def next_trial(offer: Offer, tried: Sequence[Attempt], most: int) -> Proposal | None:
    """The remedy's own values come first. None when the trials are used up, or all values have been tried."""
    if not tried:
        return _with(
            offer, {change.flag: change.value for change in offer.ranges if change.value is not None}
        )
    if not offer.ranges or len(tried) >= most:
        return None
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {change.flag: _distribution(change) for change in offer.ranges}
    units = {change.flag: _unit(change) for change in offer.ranges}
    sampler = optuna.samplers.TPESampler(n_startup_trials=_AT_RANDOM, seed=len(tried))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for attempt in tried:
        point = {flag: _scaled(value, 1 / units[flag]) for flag, value in attempt.proposal.values.items()}
        score = 0 if attempt.outcome else attempt.screened or 0  # it would not start, or broke a target
        study.add_trial(optuna.create_trial(params=point, distributions=space, value=score))
    for asked in range(_ASKS):
        if asked == _ASKS // 2:  # it keeps to the best so far
            study.sampler = optuna.samplers.RandomSampler(seed=len(tried))
        drawn = study.ask(space).params
        values = {c.flag: _typed(_scaled(drawn[c.flag], units[c.flag]), c) for c in offer.ranges}
        if all(values != attempt.proposal.values for attempt in tried):
            return _with(offer, values)
    return None


def _distribution(change: Change) -> "BaseDistribution":
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    assert change.search and change.value is not None
    if choices := change.search.choices:
        return CategoricalDistribution([*dict.fromkeys([change.value, *choices])])
    ends, unit = _ends(change), _unit(change)
    low, high = min(ends), max(ends)
    is_wide = low > 0 and high >= _WIDE * low
    if all(isinstance(end, int) for end in ends):
        return IntDistribution(int(low) // unit, int(high) // unit, log=is_wide)
    return FloatDistribution(low, high, log=is_wide)


def _ends(change: Change) -> list[float]:
    """The remedy's own value may lie outside its range."""
    assert change.search
    given = (change.search.low, change.search.high, change.value)
    return [] if change.search.choices else [end for end in given if isinstance(end, int | float)]


def _unit(change: Change) -> int:
    """Counts of tokens must often be whole pages, so a range between multiples of 256 keeps to those."""
    whole = [end for end in _ends(change) if isinstance(end, int)]
    return math.gcd(*whole, _COARSEST) if len(whole) == 3 and min(whole) >= _COARSEST else 1


def _scaled(value: Value, factor: float) -> Value:
    if isinstance(value, bool | str):
        return value
    return round(value * factor) if isinstance(value, int) else value


def _typed(value: Value, change: Change) -> Value:
    """No start is worth spending on a third digit."""
    if not (isinstance(value, float) and (ends := _ends(change))):
        return value
    return min(max(float(f"{value:.2g}"), min(ends)), max(ends))


def _with(offer: Offer, values: Mapping[str, Value]) -> Proposal:
    words = [*offer.proposal.configuration.words]
    for change in offer.ranges:
        own, value = shlex.split(change.spelling), values[change.flag]
        at = next(at for at in range(len(words)) if words[at : at + len(own)] == own)
        option = None if isinstance(value, bool) else own[0].partition("=")[0]
        words[at : at + len(own)] = shlex.split(spell(change.flag, value, option))
    configuration = offer.proposal.configuration.model_copy(update={"words": tuple(words)})
    return offer.proposal.model_copy(update={"configuration": configuration, "values": dict(values)})
