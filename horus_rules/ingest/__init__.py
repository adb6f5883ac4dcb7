"""Files in, one graph out: a reader for each format, then what follows from the events."""
