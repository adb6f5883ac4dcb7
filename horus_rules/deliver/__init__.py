"""The bundle: what `optimize` and `verify` found, with the evidence. See docs/bundle.md."""

from horus_rules.deliver.check import Checked, check_bundle
from horus_rules.deliver.contents import Bundle
from horus_rules.deliver.reading import read_bundle
from horus_rules.deliver.reproduce import Reproduction, plan_reproduction, reproduce
from horus_rules.deliver.write import write_bundle

__all__ = [
    "Bundle",
    "Checked",
    "Reproduction",
    "check_bundle",
    "plan_reproduction",
    "read_bundle",
    "reproduce",
    "write_bundle",
]
