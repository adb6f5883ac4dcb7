import sys

from benchmarks.terminal import Terminal


def test_explore_ends_when_its_terminal_closes_without_a_signal():
    with Terminal([sys.executable, "-m", "horus_rules", "explore"], (120, 40)) as terminal:
        terminal.until(lambda text: "The demo" in text, patience=120)
        assert terminal.hang_up() == 129
