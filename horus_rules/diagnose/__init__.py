"""Runs rules and queries on a graph, and gives a `Report`."""
