import os
import sys

import psutil

from horus_rules.lab.capture.processes import Family
from tests.verify.pilots import is_running

DAEMON = "import subprocess; print(subprocess.Popen(['sleep', '60'], start_new_session=True).pid)"


def test_a_daemon_is_ended_though_its_environment_read_empty_at_first(monkeypatch, tmp_path):
    """As it does for a moment while a process executes another program."""
    monkeypatch.setattr("horus_rules.lab.capture.processes._LOOK_EVERY_S", 600)
    family, log = Family(), tmp_path / "log"
    assert family.start([sys.executable, "-c", DAEMON], os.environ, log).wait() == 0
    with monkeypatch.context() as patch:
        patch.setattr(psutil.Process, "environ", lambda _: {})
        assert family.members() == []
    assert is_running(daemon := int(log.read_text()))
    family.end()
    assert not is_running(daemon)
