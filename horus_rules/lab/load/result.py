"""What a load gave, and its file."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from horus_rules.errors import HorusError
from horus_rules.ingest.records.client import Run, Summary, Timing, summarise


@dataclass
class LoadResult:
    """Filled as requests end, so a caller that passed it in keeps them when the load is cancelled."""

    run: Run = field(default_factory=lambda: Run(start=0, end=0))
    timings: list[Timing] = field(default_factory=list)
    # The first explanation of each cause of failure. To show and not to save: it may quote a prompt.
    explanations: dict[str, str] = field(default_factory=dict)
    shared_prefix_share: float | None = None  # of the planned prompts

    def summary(self) -> Summary:
        return summarise(self.run, self.timings)


def encode_timings(result: LoadResult) -> bytes:
    run = msgspec.structs.replace(
        result.run, recorded=len(result.timings), shared_prefix_share=result.shared_prefix_share
    )
    return msgspec.json.Encoder().encode_lines([run, *sorted(result.timings, key=lambda timing: timing.sent)])


def write_timings(result: LoadResult, path: Path) -> None:
    try:
        path.write_bytes(encode_timings(result))
    except OSError as error:
        raise HorusError(f"{path}: cannot be written ({error.strerror}). Choose another folder.") from None
