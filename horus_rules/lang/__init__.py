"""The rule language: parse, check types and units, compile to SQL."""
