"""Runs in the Python that has torch and triton, which need not have `horus_rules`."""
