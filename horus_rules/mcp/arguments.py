"""The arguments that several tools share. Their descriptions are what the agent reads."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from horus_rules.errors import HorusError, InputError
from horus_rules.lang.modules import SUFFIX

Inputs = Annotated[
    list[str],
    Field(
        min_length=1,
        description="One run's files or folders: a capture, or traces, logs, metrics and config.json.",
    ),
]
Window = Annotated[
    str,
    Field(description="`auto` (the serving part), `all`, or a range from the first GPU activity: `1.5s:2s`."),
]
Rules = Annotated[
    tuple[str, ...], Field(description=".horus files or folders, to add to the built-in rules.")
]
Baseline = Annotated[tuple[str, ...], Field(description="A second run's files, for `baseline(...)`.")]
Gpu = Annotated[str | None, Field(description="Such as `H100`, where the inputs do not name the GPU.")]
EngineSource = Annotated[
    str | None, Field(description="vLLM's or SGLang's package folder, checkout or wheel. It is only read.")
]
Start = Annotated[
    int | None, Field(ge=1, description="Which server start in a log. By default the last that served.")
]
Page = Annotated[int, Field(ge=1, description="Of a long reply.")]


def path_of(text: str) -> Path:
    """No shell has expanded it. An empty one would stand for the whole working folder."""
    try:
        path = Path(text).expanduser()
    except RuntimeError:
        path = Path(text)
    if (
        not text.strip()
        or "\0" in text
        or any(len(part.encode(errors="replace")) > 255 for part in path.parts)
    ):
        raise HorusError(f"{text[:100]!r} is no path. Name a file or a folder.")
    return path


def rule_path(text: str) -> Path:
    """A mistake is shown with its line, so any other file taken for rules would be read out."""
    if (path := path_of(text)).is_file() and path.suffix != SUFFIX:
        raise InputError(path, "this is not a rule file", f"Name one that ends in {SUFFIX}, or a folder.")
    return path
