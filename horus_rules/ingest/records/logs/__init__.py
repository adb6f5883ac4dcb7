"""Reads the server logs of both engines."""
