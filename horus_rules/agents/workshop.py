"""Does a campaign's work that needs the engine or a GPU where the servers run."""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from horus_rules.engines.serving import Engine
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.crew import Post
from horus_rules.lab.verify.site import Site
from horus_rules.masking import without_secrets
from horus_rules.units import SECOND

T = TypeVar("T")

_MOST_COPIED_BYTES = 2**20


@dataclass(frozen=True)
class Workshop:
    """Where kernels are checked and tuned."""

    engine: Engine
    python: Path | None  # with torch and triton; None for our own
    environment: Mapping[str, str] = field(repr=False)  # the server's, with no secret
    seconds: float  # for tuning one proposal


def workshop_for(bench: Bench, python: str | None) -> Workshop:
    """On the machine on which this is called. `python` is the server's."""
    terms, environment = bench.pilot.optimize, without_secrets(bench.control.environment(os.environ))
    if bench.visible is not None:
        environment |= {"CUDA_VISIBLE_DEVICES": bench.visible}
        environment |= {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if bench.pilot.server.gpus else {}
    interpreter = terms.kernel_python or (Path(python) if python else None)
    return Workshop(bench.engine, interpreter, environment, terms.kernel_time / SECOND)


def at_the_site(post: Post, work: Callable[[Path], T], folder: Path) -> T:
    """`work` is given a folder there, and what it writes in that is afterwards in `folder`."""

    def step(site: Site) -> T:
        with site.filling(folder) as there:
            return site.run(lambda _: work(there), post.ground, heeds_signals=False)

    return post.persist(step)


def copy_source(package: Path, folder: Path) -> None:
    """Enough to read and patch it on a machine that lacks it. A large binary is left empty."""

    def copy(file: str, target: str) -> None:
        if file.endswith(".py") or Path(file).stat().st_size <= _MOST_COPIED_BYTES:
            shutil.copyfile(file, target)
        else:
            Path(target).touch()

    shutil.copytree(
        package,
        folder / package.name,
        ignore=shutil.ignore_patterns("__pycache__"),
        copy_function=copy,
        ignore_dangling_symlinks=True,
    )
