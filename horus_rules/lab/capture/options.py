"""What the user asks of a capture."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from horus_rules.engines.serving import ENGINES, Profiler
from horus_rules.errors import HorusError, InputError, did_you_mean
from horus_rules.lab.load import Workload


@dataclass(frozen=True, kw_only=True)
class CaptureOptions:
    """Give one of `command`, `attach` and `start`. docs/capture.md explains each field as an option."""

    command: Sequence[str] = ()
    attach: Sequence[str] = ()
    start: str | None = None
    stop: str | None = None
    fetch: str | None = None
    addresses: Sequence[str] = ()
    router: str | None = None
    remote_folder: str = "/tmp"
    engine: str | None = None
    output: Path | None = None
    workload: Workload = field(default_factory=Workload)
    warm_up: int | None = None  # requests
    profiler: Profiler = "torch"
    profile_after: float | None = None  # seconds, as are the next three
    profile_seconds: float = 2
    start_timeout: float = 1800
    timeout: float = 300
    engine_source: Path | None = None
    source_index: bool = True
    api_key: str | None = field(default=None, repr=False)
    admin_key: str | None = field(default=None, repr=False)

    # For `verify`, which starts servers in the same way.
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    directory: Path = Path()  # where the command runs
    recorder: bool = True
    prefix: str = "--"  # of a time limit's name, in a message

    def __post_init__(self) -> None:
        for is_wrong, message in self._rules():
            if is_wrong:
                raise HorusError(message)
        for name in ("profile_seconds", "start_timeout", "timeout"):
            if not 0 < getattr(self, name) < math.inf:
                raise HorusError(f"--{name.replace('_', '-')} takes a number of seconds above 0.")
        for name, known in (("engine", ENGINES), ("profiler", get_args(Profiler))):
            if (word := getattr(self, name)) is not None and word not in known:
                raise HorusError(f"`{word}` is no {name} that capture knows{did_you_mean(word, known)}")
        if self.engine_source and not self.engine_source.exists():
            raise InputError(self.engine_source, "no such file or folder", "Check the path.")

    def _rules(self) -> list[tuple[object, str]]:
        keys = (self.api_key or "") + (self.admin_key or "")
        return [
            (
                sum(map(bool, (self.command, self.attach, self.start))) != 1,
                "Give one of: the server's command after `--`, as in `horus-rules capture -- vllm serve "
                "MODEL`; --attach URL; or --start with --stop and --address.",
            ),
            (self.start and not (self.stop and self.addresses), "--start needs --stop and an --address."),
            (self.stop and not self.start, "--stop needs --start: capture stops only what it started."),
            (self.command and self.fetch, "A local server's files need no --fetch. Drop it."),
            (self.attach and self.addresses, "Give each running server with --attach, and drop --address."),
            (
                self.command and (len(self.addresses) > 1 or self.router),
                "A command starts one server. For several, use --start and --stop, or --attach.",
            ),
            (
                self.attach and self.profiler == "nsys",
                "`nsys` must start the server itself. Give the server's command, or use --profiler torch.",
            ),
            (
                not re.fullmatch(r"/[\w./@+-]*", self.remote_folder),
                "--remote-folder takes an absolute path with no spaces or shell characters.",
            ),
            ((self.warm_up or 0) < 0, "--warm-up takes a number of requests, 0 or more."),
            (not 0 <= (self.profile_after or 0) < math.inf, "--profile-after takes seconds, 0 or more."),
            (not keys.isprintable(), "A key has a line break or another control character in it."),
        ]
