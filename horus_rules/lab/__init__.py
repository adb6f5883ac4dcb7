"""Runs real servers: drives a workload against them, and captures what they do."""
