"""Tests a bundle's final command against its baseline, on this machine and in a folder of its own."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w

from horus_rules import experiments
from horus_rules.api import PathLike
from horus_rules.deliver.reading import COPY_AGAIN, read_bundle, read_manifest
from horus_rules.deliver.recipe import Recipe
from horus_rules.deliver.sums import wrong_sums
from horus_rules.errors import HorusError, InputError
from horus_rules.experiments import PILOT_NAME, Entry, Listener
from horus_rules.lab.statistics import Arm
from horus_rules.lab.verify.command import Command
from horus_rules.masking import without_secrets

_OVERLAYS = "overlays"
_STRAY = re.compile(r"(?!kernels/|inputs/).*(?<!\.json)")  # never read or run, such as a file manager's


@dataclass(frozen=True)
class Reproduction:
    recipe: Recipe
    commands: dict[Arm, Command]
    pilot: str  # the new file's text
    most_pairs: int
    has_model_code: bool
    needs: list[str]  # it cannot run until there are none
    notes: list[str]


def plan_reproduction(
    bundle: PathLike,
    output: PathLike | None = None,
    replace: Mapping[str, str] = {},
    source: PathLike | None = None,
    run_code: bool = False,
) -> Reproduction:
    """Runs nothing, and leaves nothing behind. By default its folder is beside the bundle's."""
    read_manifest(Path(bundle))
    origin = Path(bundle).resolve()
    if wrong := next(wrong_sums(origin, may_be_extra=_STRAY), None):
        raise InputError(Path(bundle), f"it is not as it was written. {wrong.rstrip('.')}", COPY_AGAIN)
    read = read_bundle(Path(bundle))
    if not (read.manifest.result.command and (measured := read.final or read.reference)):
        raise InputError(
            read.folder, "no change was kept, so there is no result to reproduce", "--check it instead."
        )
    folder = Path(output).resolve() if output else origin.with_name(f"{origin.name}-reproduced")
    if folder.is_relative_to(origin):
        raise InputError(folder, "this is inside the bundle, which must stay as it is", "Choose another -o.")

    recipe = Recipe(read, measured.design, folder, replace, Path(source).resolve() if source else None)
    with TemporaryDirectory() as scratch:  # an overlay's name does not depend on where it is
        commands = recipe.commands(Path(scratch))
    moved = {
        k: v and v.replace(scratch, str(folder / _OVERLAYS)) for k, v in commands["candidate"].env.items()
    }
    commands["candidate"] = commands["candidate"].model_copy(update={"env": moved})
    pilot = recipe.pilot(commands)

    written = [each for each in read.kept_attempts if each.proposal.has_model_code]
    if written and not run_code:
        code = ["the plan's patches"] * any(each.change and each.change.edits for each in written)
        code += [each.change.package for each in written if each.change and each.change.package]
        recipe.needs.append(
            f"A language model wrote code that would run. Read {', '.join(code)}, and add --run-code."
        )
    if written:
        recipe.notes.append("Since a model's code runs in them, the servers inherit no secret variable.")
    if pilot.get("quality", {}).get("lm-eval-tasks"):
        recipe.notes.append(
            f"The gate also runs `{' '.join(pilot['quality'].get('lm-eval-command', ['lm_eval']))}`."
        )
    needs, notes = [*dict.fromkeys(recipe.needs)], [*dict.fromkeys(recipe.notes)]
    return Reproduction(
        recipe, commands, tomli_w.dumps(pilot), pilot["budget"]["pairs"], bool(written), needs, notes
    )


def reproduce(plan: Reproduction, listener: Listener | None = None) -> Entry:
    """The same plan goes on from the runs that its folder has."""
    if plan.needs:
        raise HorusError(f"It cannot run yet. {' '.join(plan.needs)}")
    pilot = _prepared(plan)
    with _environment(without_secrets(os.environ) if plan.has_model_code else os.environ):
        return experiments.verify(pilot, listener=listener)[0]


def _prepared(plan: Reproduction) -> Path:
    recipe, folder = plan.recipe, plan.recipe.folder
    pilot, inputs = folder / PILOT_NAME, [each.bundled for each in recipe.bundle.manifest.inputs]
    try:
        if (
            folder.exists()
            and any(folder.iterdir())
            and not (pilot.is_file() and pilot.read_text("utf-8") == plan.pilot)
        ):
            raise InputError(
                folder, "this holds something else, and nothing is overwritten", "Choose another -o."
            )
        folder.mkdir(parents=True, exist_ok=True)
        pilot.write_text(plan.pilot, encoding="utf-8")
        # A server writes its bytecode beside a package, so it gets a copy.
        for name in filter(None, (change.package for change in recipe.changes)):
            shutil.copytree(recipe.bundle.folder / name, folder / name, dirs_exist_ok=True)
        for name in filter(None, inputs):
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(recipe.bundle.folder / name, folder / name)
    except (OSError, ValueError) as error:
        raise InputError(folder, f"cannot be made ready ({error})", "Choose another -o.") from None
    recipe.commands(folder / _OVERLAYS)
    return pilot


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in [*os.environ] if name not in variables}
    try:
        yield
    finally:
        os.environ.update(hidden)
