"""What the commands share: exit codes, the output format, and how an error is shown."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import Annotated

import typer

from horus_rules.errors import HorusError
from horus_rules.masking import mask_text
from horus_rules.render.terminal import inert

FAILED = 1  # the command worked, and what it judged did not pass
BAD_INPUT, OUR_BUG = 2, 70
REPORT_IT = "error: this is a bug in horus-rules. Please report it with the lines above."


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


OutputFormat = Annotated[Format, typer.Option("--format", help="For people, or for programs.")]


def print_json(document: object, indent: int | None = 2) -> None:
    print(json.dumps(document, indent=indent))


def say(text: str) -> None:
    with suppress(OSError):  # the terminal may be gone, and a server must still be ended
        print("\n".join(map(inert, mask_text(text).split("\n"))), file=sys.stderr)


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except HorusError as error:
        print("error: " + "\n".join(map(inert, str(error).split("\n"))), file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from None
