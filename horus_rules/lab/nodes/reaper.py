"""Ends the servers of a worker that has died, however it did, and removes its folder."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import IO

from horus_rules.lab.verify.scratch import Scratch

SERVERS = "servers"  # the scratch, in that folder
# A shell waits, which costs nothing. It is an orphan in a session of its own, or Ray would kill it too.
_WAIT = f'exec 3<&0; (read _; test -d "$1" && exec "$0" -m {__name__} "$1") <&3 &'


def watch_over(folder: Path) -> IO[bytes]:
    """Keep what this returns. The reaper acts once that is closed, as it is when this process ends."""
    shell = subprocess.Popen(
        ["sh", "-c", _WAIT, sys.executable, folder],
        cwd=Path(__file__).parents[3],  # where this very code is found
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    shell.wait()
    assert shell.stdin
    return shell.stdin


def _reap(folder: Path) -> None:
    Scratch(folder / SERVERS).end_those_left()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap(Path(sys.argv[1]))
