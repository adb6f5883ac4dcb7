"""Finds a local server's source and its model's configuration, without importing the engine."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from horus_rules.engines.serving import Description

_SEARCH_PATHS = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH")
_FIND = "import importlib.util as u, sys; print(u.find_spec(sys.argv[1]).submodule_search_locations[0])"


def interpreters(processes: Sequence[psutil.Process]) -> list[tuple[Path, psutil.Process]]:
    """By the name that each was started under, since its real path has lost the virtual environment."""
    found: dict[Path, psutil.Process] = {}
    for process in processes:
        with suppress(psutil.Error, IndexError):
            if (first := process.cmdline()[0]).rpartition("/")[2].startswith("python"):
                found.setdefault(Path(process.cwd(), first) if "/" in first else Path(first), process)
    return list(found.items())


def engine_package(name: str, processes: Sequence[psutil.Process]) -> Path | None:
    for python, process in interpreters(processes):
        with suppress(psutil.Error, OSError, subprocess.SubprocessError):
            # A script does not search its working folder for packages, and `-m` does.
            folder = process.cwd() if "-m" in process.cmdline() else "/"
            search = {key: value for key, value in process.environ().items() if key in _SEARCH_PATHS}
            command = [str(python), "-c", _FIND, name]
            answer = subprocess.run(
                command,
                env=os.environ | search,
                cwd=folder,
                capture_output=True,
                timeout=30,
                check=True,
            )
            return Path(folder, os.fsdecode(answer.stdout).strip().rpartition("\n")[2])
    # A process that has retitled itself still shows the libraries that it loaded.
    for process in processes:
        with suppress(psutil.Error):
            for mapped in process.memory_maps():
                site, found, _ = mapped.path.partition("-packages/")
                if found and (package := Path(site + found, name)).joinpath("__init__.py").exists():
                    return package
    return None


def model_config(description: Description, processes: Sequence[psutil.Process]) -> Path | None:
    """In the model's folder, or in the Hugging Face cache."""
    if not description.model or not processes:
        return None
    with suppress(psutil.Error, OSError):
        own = Path(processes[0].cwd(), description.model, "config.json")
        if own.is_file():
            return own
        revision = description.revision or "main"
        caches = [
            description.effective.get("download_dir", "none"),
            _hub(os.environ | processes[0].environ()),
        ]
        for cache in caches:
            repository = Path(cache, "models--" + description.model.replace("/", "--"))
            reference = repository / "refs" / revision
            commit = reference.read_text().strip() if reference.is_file() else revision
            if (cached := repository / "snapshots" / commit / "config.json").is_file():
                return cached
    return None


def _hub(environment: Mapping[str, str]) -> str:
    cache = environment.get("XDG_CACHE_HOME") or f"{environment.get('HOME', '')}/.cache"
    return environment.get("HF_HUB_CACHE") or f"{environment.get('HF_HOME') or cache + '/huggingface'}/hub"
