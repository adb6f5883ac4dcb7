"""The screens, in the order of their tabs. Each is imported when it is first needed."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from horus_rules.tui.base import RunScreen

# A package in this folder, and the class that it exports. Keep one a line.
SCREENS = {
    "overview": "OverviewScreen",
    "findings": "FindingsScreen",
    "walk": "WalkScreen",
    "timeline": "TimelineScreen",
    "query": "QueryScreen",
    "experiments": "ExperimentsScreen",
}


def screen_class(name: str) -> type["RunScreen"]:
    found: type[RunScreen] = getattr(import_module(f"{__package__}.{name}"), SCREENS[name])
    return found
