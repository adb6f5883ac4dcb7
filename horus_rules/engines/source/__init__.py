"""An engine's flags, their rewrites and its kernel launches, read from source that is never imported."""

from horus_rules.engines.source.build import build_index
from horus_rules.engines.source.kernels import launch_sites
from horus_rules.engines.source.messages import rewrites_seen
from horus_rules.engines.source.model import Flag, Launch, Site, SourceIndex
from horus_rules.engines.source.storage import read_index, write_index

__all__ = [
    "Flag",
    "Launch",
    "Site",
    "SourceIndex",
    "build_index",
    "launch_sites",
    "read_index",
    "rewrites_seen",
    "write_index",
]
