"""Readers of all that is not a trace: logs, metrics, benchmark results and the like. Each gives `Facts`."""
