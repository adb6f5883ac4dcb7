"""The folders that a change names, which travel to a node since it may share no disk with us."""

import io
import os
import tarfile
from collections.abc import Callable
from pathlib import Path

from horus_rules.errors import InputError
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.command import SEARCH_PATH, Command

# How overlays, exported kernels and tuned tiles reach a server.
_NAME_FOLDERS = (SEARCH_PATH, "VLLM_TUNED_CONFIG_FOLDER", "SGLANG_MOE_CONFIG_DIR")
_MOST_BYTES = 256 * 2**20


def for_a_node(
    command: Command, bench: Bench, search_path: str | None, carry: Callable[[Path], Path]
) -> Command:
    """`search_path` is the node's PYTHONPATH. What the pilot's own command names must be there already."""
    env = dict(command.env)
    for name in _NAME_FOLDERS:
        if not (value := env.get(name)):
            continue
        installed, entries = _entries(bench.typed.env.get(name)), _entries(value)
        inherited = []
        if name == SEARCH_PATH and name not in bench.typed.env:  # then a change went before our shell's
            entries = [each for each in entries if each not in _entries(os.environ.get(name))]
            inherited = _entries(search_path)
        folders = {each: (bench.pilot.file.parent / each).resolve() for each in entries}
        moved = [
            str(carry(folder)) if each not in installed and folder.is_dir() else each
            for each, folder in folders.items()
        ]
        env[name] = os.pathsep.join([*moved, *inherited])
    return Command(words=command.words, env=env)


def packed(folder: Path) -> bytes:
    """A link stays a link, so an overlay is only its edited files."""

    def chosen(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if content.tell() + member.size > _MOST_BYTES:
            cause = f"this is too large to send to a node (over {_MOST_BYTES // 2**20} MiB)"
            raise InputError(folder, cause, "Install it on each node, at a path that this machine lacks.")
        return None if Path(member.name).name in ("__pycache__", ".git") else member

    content = io.BytesIO()
    try:
        with tarfile.open(fileobj=content, mode="w") as archive:
            archive.add(folder, ".", filter=chosen)
    except OSError as error:
        raise InputError(folder, f"cannot be sent to a node ({error.strerror})", "Check it.") from None
    return content.getvalue()


def _entries(value: str | None) -> list[str]:
    return [*filter(None, (value or "").split(os.pathsep))]
