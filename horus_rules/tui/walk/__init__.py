"""The graph, a row at a time."""

from horus_rules.tui.walk.screen import WalkScreen

__all__ = ["WalkScreen"]
