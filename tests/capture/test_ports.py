import socket

import pytest

from horus_rules.errors import HorusError
from horus_rules.lab.capture import ports


def test_a_servers_port_is_not_one_that_linux_gives_to_outgoing_connections():
    assert max(ports.free_port() for _ in range(50)) < 32768


def test_a_port_that_is_taken_is_not_chosen(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(ports, "PORTS", [taken.getsockname()[1]])
        with pytest.raises(HorusError, match="is free"):
            ports.free_port()
