"""The workbench for queries and rules."""

from horus_rules.tui.query.screen import QueryScreen

__all__ = ["QueryScreen"]
