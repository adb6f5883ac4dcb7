"""The run on a time axis."""

from horus_rules.tui.timeline.screen import TimelineScreen

__all__ = ["TimelineScreen"]
