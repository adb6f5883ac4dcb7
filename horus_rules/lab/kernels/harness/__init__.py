"""Checks and times kernels, with nothing but the standard library here and torch and triton in `worker/`.

It imports nothing from `horus_rules`, so that it runs in an engine's environment and on a bare GPU machine.
"""
