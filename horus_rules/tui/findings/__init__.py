"""Each rule's answer, with its working."""

from horus_rules.tui.findings.screen import FindingsScreen

__all__ = ["FindingsScreen"]
