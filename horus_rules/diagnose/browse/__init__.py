"""Looks through a loaded run a row at a time: the edges of the schema, evidence, and the engine's source."""
