"""Flags with their declared, requested and effective values, and the source lines behind them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from horus_rules.engines.source import Flag, Site, SourceIndex, launch_sites, rewrites_seen
from horus_rules.graph.model import Numbering
from horus_rules.graph.rows import Row
from horus_rules.graph.table import MISSING, Table, follow
from horus_rules.ingest.server.grouping import Server
from horus_rules.masking import mask_setting

_SPELLINGS = {"True": "true", "False": "false", "None": "none"}


def flag_rows(server: Server, index: SourceIndex | None) -> Iterator[Row]:
    # Later ones win. A log has caps that came after the server described itself.
    facts = [record.facts for record in sorted([*server.shared, *server.records], key=lambda r: r.is_log)]
    requested = {name: value for each in facts for name, value in each.requested.items()}
    effective = {name: value for each in facts for name, value in each.effective.items()}
    effective |= {name: value for each in server.recordings for name, value in each.effective.items()}
    declared = {flag.name: flag.default for flag in index.flags} if index else {}
    options = {flag.name: _main_option(flag) for flag in index.flags} if index else {}
    for name in sorted({*requested, *effective, *declared}):
        default = declared.get(name)
        values = {"requested": requested.get(name), "effective": effective.get(name)}
        shown = {kind: None if value is None else mask_setting(name, value) for kind, value in values.items()}
        number = _number(shown["effective"] or shown["requested"])
        default = _SPELLINGS.get(default or "", default)
        yield {"name": name, "option": options.get(name), "declared": default, "number": number, **shown}


def dependency_rows(index: SourceIndex, flags: Sequence[Row]) -> Iterator[Row]:
    """`flags` are the rows of every server's flags, in the order of their ids."""
    pairs = sorted(
        {(cause, flag.name) for flag in index.flags for site in flag.rewrites for cause in site.depends_on}
    )
    ids = {(row["server"], row["name"]): number for number, row in enumerate(flags)}
    for server in sorted({server for server, _ in ids}):
        yield from (
            {"name": f"{cause} -> {effect}", "cause": ids[server, cause], "effect": ids[server, effect]}
            for cause, effect in pairs
            if cause != effect and (server, cause) in ids
        )


def site_rows(index: SourceIndex, notices: Sequence[str], kernels: Table, texts: Numbering[str]) -> list[Row]:
    """Also sets each kernel's `source`."""
    seen = {(flag.name, site) for flag, site in rewrites_seen(index, notices)}
    rows: list[Row] = []
    for flag in index.flags:
        name = texts.add(flag.name)
        rows.append(_row("declares", flag.name, Site(flag.file, flag.line), declared=name))
        rows += (_row("reads", flag.name, site, read=name) for site in flag.reads)
        rows += (
            _row("rewrites", flag.name, site, rewritten=name, seen=(flag.name, site) in seen)
            for site in flag.rewrites
        )

    names, name_of = np.unique(kernels.name, return_inverse=True)
    known, sources = texts.all(), []
    for launches in launch_sites(index, [known[name] for name in names]):
        # With several candidates the trace does not say which ran, and none is better than the wrong one.
        sources.append(len(rows) if len(launches) == 1 else MISSING)
        rows += (_row("launches", launch.kernel, launch.site) for launch in launches)
    kernels.source = follow(np.array(sources, np.int32), name_of)
    return rows


def _main_option(flag: Flag) -> str | None:
    """The long option that is named after the field, else the first long one."""
    long = [option for option in flag.options if option.startswith("--")]
    own = "--" + flag.name.replace("_", "-")
    return own if own in long else next(iter(long), None)


def _row(kind: str, name: str, site: Site, **more: Any) -> Row:
    return {key: value or None for key, value in msgspec.structs.asdict(site).items()} | {
        "kind": kind,
        "name": name,
        **more,
    }


def _number(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if math.isfinite(number) else None
