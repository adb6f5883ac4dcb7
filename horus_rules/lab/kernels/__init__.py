"""Checks, tunes and exports the kernel templates. See docs/kernels.md."""
