"""The bundle: what `optimize` and `verify` found, with the evidence. See docs/bundle.md."""
