"""The user's own rule files: noticing that they changed, and opening one in an editor."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from horus_rules import api, cache
from horus_rules.errors import HorusError
from horus_rules.settings import Settings

_TAKE_A_LINE = ("vi", "vim", "nvim", "nano", "emacs", "micro", "kak", "hx")


def state_of_rules(options: api.Options, imported: list[Path]) -> object:
    """Equal until a rule file is edited, added or removed."""
    given = options.get("settings")
    try:
        files = api.rule_files(options.get("rules", ()), given if isinstance(given, Settings) else Settings())
        return cache.fingerprint(sorted({path.resolve() for path in (*files, *imported)}))
    except (HorusError, OSError) as error:
        return str(error)


def edit(app: App[Any], path: Path, line: int) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        command = shlex.split(editor) or ["vi"]
        command += [f"+{line}"] * (Path(command[0]).name in _TAKE_A_LINE)
        with app.suspend():
            failure = _run([*command, str(path.absolute())])
    except (ValueError, SuspendNotSupported) as error:
        failure = str(error)
    if failure:
        raise HorusError(
            f"`{editor}` could not be started ({failure}). Set EDITOR, or edit {path} elsewhere."
        )


def _run(command: list[str]) -> str | None:
    """Textual would not take the terminal back after an exception."""
    try:
        subprocess.run(command, check=False)
    except OSError as error:
        return error.strerror
    return None
