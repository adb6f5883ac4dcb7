"""Keeps keys and tokens out of all that we write."""

MASK = "***"


def mask_text(text: str) -> str:
    """Masks the secrets in a command line, a log or any other text."""
    raise NotImplementedError


def mask_setting(name: str, value: str) -> str:
    """The value of a flag or environment variable, masked whole if its name says that it is a secret."""
    raise NotImplementedError
