"""Chooses the port of a server that is about to start."""

import secrets
import socket
from contextlib import suppress

from horus_rules.errors import HorusError

# An engine binds its port minutes after it starts. One that the system hands out could by then belong to any
# outgoing connection, so stay below those, and clear of Ray's, torch's and Kubernetes' own.
PORTS = range(20_000, 29_000)
_TRIES = 100


def free_port() -> int:
    for _ in range(_TRIES):
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port := secrets.choice(PORTS)))
            return port
    raise HorusError(f"No port from {PORTS[0]} to {PORTS[-1]} is free on 127.0.0.1. Stop what holds them.")
