"""Spells a remedy's change as it is typed on an engine's command line."""

import shlex


def spell(flag: str, value: object) -> str:
    """A name in capitals is an environment variable, and a dotted one is a field of a config group."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    text = str(value).lower() if isinstance(value, bool) else shlex.quote(str(value))
    if flag.isupper():
        return flag if value is None else f"{flag}={int(value) if isinstance(value, bool) else text}"
    group, dot, field = flag.partition(".")
    option = f"--{group.replace('_', '-')}{dot}{field}"
    if value is None or (value is True and not dot):
        return option
    if value is False and not dot:
        return f"--no-{option[2:]}"
    return f"{option}={text}" if dot else f"{option} {text}"
