"""One reader a format. Each gives a `Trace`, and interprets nothing."""
