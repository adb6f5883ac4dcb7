"""The nodes of a Ray cluster as sites for experiments. See docs/verify.md."""
