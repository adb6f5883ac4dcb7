"""Rule packs: folders of `.horus` files, named in the settings or installed as Python packages."""

from fnmatch import fnmatchcase
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from horus_rules.errors import HorusError
from horus_rules.settings import Settings

ENTRY_POINTS = "horus_rules.packs"
PREFIX = "pack:"  # before a pack's name in `select` and `ignore`


def find_packs(settings: Settings) -> dict[str, Path]:
    """Each pack's folder, by its name."""
    installed = {entry.name: entry.module for entry in entry_points(group=ENTRY_POINTS)}
    packs = {
        name: _folder_of(name, module)
        for name, module in sorted(installed.items())
        if not _is_ignored(name, settings)
    }
    for given in settings.packs:
        if (folder := settings.located(given)).is_dir():
            name = folder.resolve().name
            if packs.setdefault(name, folder).resolve() != folder.resolve():
                raise settings.error(given, f"two packs are named `{name}`; rename one of the folders")
        elif given not in installed:
            raise settings.error(given, f"the pack `{given}` is neither a folder nor installed")
    return {name: folder for name, folder in packs.items() if not _is_ignored(name, settings)}


def _is_ignored(name: str, settings: Settings) -> bool:
    return any(each.startswith(PREFIX) and fnmatchcase(PREFIX + name, each) for each in settings.ignore)


def _folder_of(name: str, module: str) -> Path:
    """Found without importing it: a pack runs no code."""
    package, *inside = module.split(".")
    spec = find_spec(package)
    for root in (spec and spec.submodule_search_locations) or ():
        if (folder := Path(root, *inside)).is_dir():
            return folder
    raise HorusError(
        f"The installed pack `{name}` names the package `{module}`, which is not there. "
        f"Install it again, or add `--ignore {PREFIX}{name}`."
    )
