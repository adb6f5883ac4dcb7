"""The run at a glance."""

from horus_rules.tui.overview.screen import OverviewScreen

__all__ = ["OverviewScreen"]
