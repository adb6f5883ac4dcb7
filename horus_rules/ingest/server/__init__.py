"""Joins what logs, metrics, the recorder and the source say about each server to the graph."""
