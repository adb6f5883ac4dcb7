"""`horus-rules cache`."""

from typing import Annotated

import typer

from horus_rules import cache as store
from horus_rules.cli.common import Format, OutputFormat, print_json, reporting_errors
from horus_rules.render.terminal import inert
from horus_rules.units import counted, format_bytes


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete every entry.")] = False,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Show where the cache is and how full, or clear it. HORUS_CACHE_LIMIT sets its size."""
    with reporting_errors():
        limit, freed = store.limit(), store.clear() if clear else 0
        folder, sizes = store.folder(), [stat.st_size for _, stat in store.entries()]
    if output is Format.JSON:
        held = {"entries": len(sizes), "bytes": sum(sizes)}
        print_json({"folder": str(folder), **held, "limit_bytes": limit, "freed_bytes": freed})
        return
    if clear:
        print(f"Freed {format_bytes(freed)}.")
    held_text = f"{counted(len(sizes), 'entry', 'entries')}, {format_bytes(sum(sizes))}"
    print(f"{inert(str(folder))}: {held_text} of {format_bytes(limit)}")
