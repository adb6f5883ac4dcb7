"""`horus-rules explore`: a Textual app over the public API, with no analysis of its own."""
