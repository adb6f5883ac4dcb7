"""`optimize`: specialists propose changes, and the lab decides. See docs/optimize.md."""
