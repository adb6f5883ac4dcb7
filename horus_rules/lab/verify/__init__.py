"""Controlled experiments on real servers: from a pilot file to a verdict. See docs/verify.md."""

PILOT_NAME, NOTEBOOK_NAME = "pilot.toml", "horus-notebook.sqlite"
