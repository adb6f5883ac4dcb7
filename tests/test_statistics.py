import math
import random
import subprocess
import sys

import pytest

from fixtures.experiments import Experiment
from horus_rules.lab.statistics import LOOKS, decide, estimate, noise, order, planned_looks

ABBA = ["control", "candidate", "candidate", "control"]


def pairs_of(*ratios):
    return [(100.0, 100 * ratio) for ratio in ratios]


def test_a_change_that_does_nothing_seldom_wins_under_drift_and_outliers():
    # Much noise is the hard case: little is refuted, so every look is a chance to win.
    assert Experiment(1, 0.1, 16, "all five").shares(2000)["better"] <= 0.01


def test_a_gain_of_three_per_cent_is_confirmed_within_six_pairs():
    shares = Experiment(1.03, 0.01, 6).shares(2000)
    assert shares["better"] >= 0.8 and shares["covered"] >= 0.99
    assert shares["worse"] + shares["equivalent"] + shares["dropped"] <= 0.005


def test_a_huge_gain_settles_in_spite_of_noise():
    assert Experiment(2.5, 0.2, 6).shares(100)["better"] >= 0.95


def test_the_looks_share_one_budget_however_long_an_experiment_runs():
    assert planned_looks(40) == [3, 4, 6, 10, 16, 24, 36] and planned_looks(2) == []
    assert sum((1 - look.to_win) / 2 for look in LOOKS) < 0.0075
    assert sum((1 - look.to_refute) / 2 for look in LOOKS) < 0.05


def test_blocks_are_balanced_and_start_with_the_control():
    plans = [[[*order(n, seed), *order(n + 1, seed)] for n in range(0, 8, 2)] for seed in range(100)]
    assert all(plan[0] == ABBA for plan in plans)
    later = [block for plan in plans for block in plan[1:]]
    assert later.count(ABBA) + later.count(ABBA[2:] + ABBA[:2]) == 300
    assert 120 < later.count(ABBA) < 180


def test_an_estimate_is_the_paired_t_interval():
    found = estimate(pairs_of(math.exp(0.1), math.exp(0.2), math.exp(0.3)))
    reach = 4.302653 * 0.1 / math.sqrt(3)
    assert found.ratio == pytest.approx(math.exp(0.2))
    assert found.interval == pytest.approx((math.exp(0.2 - reach), math.exp(0.2 + reach)))
    assert estimate(pairs_of(2)).interval is None


def test_noise_needs_two_controls():
    assert noise([100]) is None
    assert noise([99, 100, 101]) == pytest.approx(0.01, rel=0.01)


@pytest.mark.parametrize(
    ("ratio", "outcome"), [(1.05, "better"), (1.01, "equivalent"), (1, "equivalent"), (0.95, "worse")]
)
def test_equal_figures_settle_at_the_first_look(ratio, outcome):
    assert [decide(pairs_of(ratio) * n).more_pairs for n in (1, 2)] == [2, 1]
    found = decide(pairs_of(ratio) * 3)
    assert found.outcome == outcome and found.interval[0] < ratio < found.interval[1]


def test_a_hopeless_candidate_is_dropped_and_stays_undecided():
    found = decide(pairs_of(0.97, 1.01, 0.98, 1.0, 0.97, 1.01))
    assert (found.outcome, found.hopeless, found.stops) == ("undecided", True, True)
    assert 1 < found.interval[1] < 1.02


def test_a_loss_that_the_next_look_would_show_is_not_dropped():
    ratios = (0.946, 0.95, 0.956, 0.95)
    waiting = decide(pairs_of(*ratios[:3]))
    assert waiting.interval[1] < 1.02 and not waiting.stops
    assert decide(pairs_of(*ratios)).outcome == "worse"


def test_the_interval_agrees_with_the_outcome_and_only_looks_stop():
    chance, seen = random.Random(0), set()
    for _ in range(300):
        shift, deviation, count = chance.gauss(0, 0.03), chance.choice([0.002, 0.02]), chance.randint(2, 11)
        found = decide(
            [(chance.gauss(1, deviation), chance.gauss(1 + shift, deviation)) for _ in range(count)]
        )
        low, high = found.interval
        inside = low > 1 / 1.02 and high < 1.02
        shown = "equivalent" if inside else "better" if low > 1 else "worse" if high < 1 else "undecided"
        assert found.outcome == shown
        assert count in planned_looks(11) or not found.stops
        assert (
            count + found.more_pairs in planned_looks(10**9) if shown == "undecided" else not found.more_pairs
        )
        seen.add(shown)
    assert len(seen) == 4


@pytest.mark.parametrize("pairs", [[], [(1, 0)], [(1, math.nan)], [(math.inf, 1)]])
def test_a_figure_that_measures_nothing_is_refused(pairs):
    with pytest.raises(ValueError, match="a ratio needs"):
        decide(pairs)


def test_importing_it_leaves_scipy_alone():
    code = "import sys, horus_rules.lab.statistics; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
