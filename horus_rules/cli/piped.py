"""Lets an input be `-` or a pipe. Readers go over a file more than once, so it is saved first."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from horus_rules.diagnose.report import Report
from horus_rules.errors import HorusError, InputError
from horus_rules.ingest.inputs import STANDARD_INPUT


@dataclass
class Saved:
    paths: list[Path] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)  # for each copy, what the user called it

    def renamed(self, report: Report) -> Report:
        if not self.names:
            return report
        text = report.model_dump_json()
        for copy, name in self.names.items():
            old, new = (json.dumps(each, ensure_ascii=False)[1:-1] for each in (copy, name))
            text = text.replace(old, new)
        return Report.model_validate_json(text)


@contextmanager
def saving_pipes(inputs: Sequence[Path]) -> Iterator[Saved]:
    saved = Saved()
    with ExitStack() as folders:
        for path in dict.fromkeys(inputs):
            if path == STANDARD_INPUT or (os.path.exists(path) and path.is_fifo()):  # noqa: PTH110 - never raises
                saved.paths.append(_save(path, folders))
                saved.names[str(saved.paths[-1])] = str(path)
            else:
                saved.paths.append(path)
        try:
            yield saved
        except InputError as error:
            name = saved.names.get(str(error.path), error.path)
            error.path = Path("standard input" if name == str(STANDARD_INPUT) else name)
            raise


def _save(path: Path, stack: ExitStack) -> Path:
    is_standard = path == STANDARD_INPUT
    if is_standard and (sys.stdin is None or sys.stdin.isatty()):
        raise HorusError("`-` reads standard input, but nothing is piped in. Try `cat FILE | ... check -`.")
    try:
        folder = stack.enter_context(TemporaryDirectory(prefix="horus-rules-"))
        copy = Path(folder, "stdin" if is_standard else path.name)
        with copy.open("wb") as file:
            shutil.copyfileobj(
                sys.stdin.buffer if is_standard else stack.enter_context(path.open("rb")), file
            )
    except OSError as error:
        next_step = "Check that the temporary folder (TMPDIR) has room."
        raise InputError(path, f"cannot be saved for reading ({error.strerror})", next_step) from None
    return copy
