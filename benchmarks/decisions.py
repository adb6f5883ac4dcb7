"""How often simulated experiments end each way: python -m benchmarks.decisions [SIMULATIONS [ROW...]]."""

import sys

from fixtures.experiments import DISTURBANCES, Experiment

EXPERIMENTS = [
    Experiment(1, 0.01, 6),
    Experiment(1, 0.01, 54),
    # At this noise a change that does nothing is seldom refuted, so it has every look at which to win.
    *(Experiment(1, 0.1, 54, disturbance) for disturbance in DISTURBANCES),
    *(Experiment(1.03, 0.01, 6, disturbance) for disturbance in DISTURBANCES),
    Experiment(1.03, 0.01, 16, "all five"),
    Experiment(1.03, 0.03, 54),
    Experiment(1.02, 0.01, 54),
    Experiment(1.01, 0.01, 54),
    Experiment(0.95, 0.01, 6),
    Experiment(2.5, 0.15, 6),
    Experiment(2.5, 0.3, 6),
]
ENDS = ("better", "worse", "equivalent", "dropped", "undecided", "covered")


def main(simulations: int = 2000, *rows: int) -> None:
    columns = ["True ratio", "Noise", "Budget", "Disturbance", *map(str.capitalize, ENDS), "Pairs"]
    _row(columns)
    _row(["---"] * len(columns))
    for each in [EXPERIMENTS[row - 1] for row in rows] or EXPERIMENTS:
        shares = each.shares(simulations)
        ends = [f"{shares[end]:.2%}" if shares[end] < 0.01 else f"{shares[end]:.1%}" for end in ENDS]
        _row(
            [each.ratio, f"{each.noise:.0%}", each.budget, each.disturbance, *ends, f"{shares['pairs']:.1f}"]
        )


def _row(cells: list[object] | list[str]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
