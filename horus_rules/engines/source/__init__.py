"""An engine's flags, their rewrites and its kernel launches, read from source that is never imported."""
