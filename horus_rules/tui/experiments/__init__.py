"""From a remedy to a verdict. `horus_rules.experiments` is slow to import, so the screen does so on use."""

from horus_rules.tui.experiments.screen import ExperimentsScreen

__all__ = ["ExperimentsScreen"]
