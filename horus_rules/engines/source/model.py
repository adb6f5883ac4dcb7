"""What an engine's source says about its flags and kernels. Files are relative to the indexed folder."""

from typing import Literal

import msgspec

FORMAT, VERSION = "horus-source-index", 1


class Site(msgspec.Struct, frozen=True, omit_defaults=True):
    file: str
    line: int
    function: str = ""  # `Class.method`; empty at module level
    guard: str | None = None  # the condition under which the line runs, within its function
    value: str | None = None  # what a rewrite writes; None for a fallback that leaves the flag as it is
    log: str | None = None  # the message logged beside a rewrite, with `{}` for each part that varies
    code: str = ""  # the line's text
    depends_on: tuple[str, ...] = ()  # the flags that the guard or the value reads
    other_logs: tuple[str, ...] = ()  # other wordings of `log`, from branches beside the rewrite


class Flag(msgspec.Struct, kw_only=True):
    name: str  # the field, dotted inside a nested group; or the environment variable
    kind: Literal["flag", "env"] = "flag"
    options: list[str] = []  # its spellings on the command line
    default: str | None = None  # as source text, a string without its quotes; None where none is declared
    help: str = ""
    file: str
    line: int
    aliases: dict[str, Site] = {}  # the names of its other long options, and where each is declared
    reads: list[Site] = []
    rewrites: list[Site] = []


class Launch(msgspec.Struct, frozen=True):
    kernel: str  # a Triton function's name, or `namespace::operator`
    site: Site


class SourceIndex(msgspec.Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    engine: str
    engine_version: str | None = None
    flags: list[Flag] = []
    launches: list[Launch] = []
    warnings: list[str] = []  # files that could not be parsed
