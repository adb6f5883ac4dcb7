"""One of these is copied into an exported package, as `hook.py` beside `table.py`."""
