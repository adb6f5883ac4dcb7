"""Experiments, for people: the plan, the verdict and the notebook."""
