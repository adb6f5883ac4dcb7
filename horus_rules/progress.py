"""How long work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, float], None]  # what is being done, and the share of the whole that is done


def untold(stage: str, done: float) -> None:
    """For a caller that shows no progress."""
