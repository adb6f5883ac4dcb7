"""A capture of a bench's control, outside any experiment."""

import shutil
from pathlib import Path

from horus_rules.lab.capture.run import CaptureInterrupted, capture_in
from horus_rules.lab.capture.signals import holding_signals
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.notebook import Notebook
from horus_rules.lab.verify.runner import await_free_gpus
from horus_rules.lab.verify.session import Interrupted, Listener
from horus_rules.lab.verify.trial import profiling
from horus_rules.lab.verify.workspace import Live, Workspace


def capture_control(bench: Bench, notebook: Notebook, output: Path, listener: Listener) -> None:
    """The caller is `occupying` the bench's GPUs. If we are killed, the next run ends the server."""

    def tell(stage: str, done: float) -> None:
        listener.on_live(
            Live(experiment=0, name="capture", stage=f"capture: {stage.lower()}", stage_done=done)
        )

    with holding_signals() as signals:
        await_free_gpus(bench, signals, patiently=bool(notebook.entries()))
        scratch, family = Workspace(notebook.path).open_scratch(0, 0)
        try:
            capture_in(
                scratch, family, profiling(bench, bench.control, output, source_index=True), tell, signals
            )
        except CaptureInterrupted as interruption:
            raise Interrupted(interruption.signal_number) from None
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
