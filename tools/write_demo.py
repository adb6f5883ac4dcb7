"""Writes the synthetic run that `explore` offers as its demo, and that ships in the wheel."""

import gzip
import shutil
import tempfile
from pathlib import Path

from fixtures.synthetic import (
    Fault,
    Scenario,
    simulate,
    write_config,
    write_log,
    write_nsight,
    write_recording,
)
from horus_rules.tui.chooser import DEMO

SCENARIO = Scenario(fault=Fault.SLOW_SCHEDULER, ranks=2, decode_steps=16, layers=4, wave=16)


def main() -> None:
    run = simulate(SCENARIO)
    shutil.rmtree(DEMO, ignore_errors=True)
    DEMO.mkdir()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_nsight(run, folder / "synthetic.sqlite", dated=True)
        write_recording(run, folder)
        write_config(run, folder / "config.json")
        write_log(run, folder / "server.log")
        for file in folder.iterdir():
            (DEMO / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))


if __name__ == "__main__":
    main()
