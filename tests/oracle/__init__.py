"""Compares the compiler with a naive evaluator, on random expressions over random graphs."""
