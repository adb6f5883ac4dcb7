"""The steps of trying a rule that an agent wrote."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from horus_rules.authoring.lint import Linted, lint
from horus_rules.errors import HorusError
from horus_rules.ingest.inputs import list_rule_files
from horus_rules.lang.modules import SUFFIX
from horus_rules.packs import find_packs
from horus_rules.settings import Settings


@contextmanager
def scratch_rule(name: str, text: str) -> Iterator[Path]:
    """A rule file that is not kept. An error calls it by its name alone."""
    with TemporaryDirectory(prefix="horus-rule-") as folder:
        (file := Path(folder, name + SUFFIX)).write_text(text, encoding="utf-8", errors="replace")
        try:
            yield file
        except HorusError as error:
            raise HorusError(without_folder(str(error), file)) from None


def without_folder(text: str, file: Path) -> str:
    return text.replace(f"{file.parent}{os.sep}", "")


def lint_beside_packs(files: Sequence[Path], settings: Settings) -> Linted:
    packs = find_packs(settings)
    return lint(files, list_rule_files(packs.values()), packs)
