"""The public Python API of experiments. See docs/verify.md."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from horus_rules import api
from horus_rules.api import PathLike
from horus_rules.diagnose.answers import Answer
from horus_rules.errors import HorusError, InputError
from horus_rules.lab.verify import NOTEBOOK_NAME, PILOT_NAME, draft
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.experiment import Experiment, design_experiments
from horus_rules.lab.verify.notebook import Entry, Notebook, State
from horus_rules.lab.verify.occupying import occupying
from horus_rules.lab.verify.pilot import Candidate, Pilot, read_pilot
from horus_rules.lab.verify.preview import Preview, preview
from horus_rules.lab.verify.records import Machine, Run, finished, last_node
from horus_rules.lab.verify.scratch import scratch_name
from horus_rules.lab.verify.session import Listener, Session, enter
from horus_rules.lab.verify.site import Interrupted, Nodes
from horus_rules.lab.verify.verdict import Verdict
from horus_rules.lab.verify.workspace import InUseError, Live, Workspace
from horus_rules.masking import Masker, secrets_in
from horus_rules.settings import find_settings

__all__ = [
    "NOTEBOOK_NAME",
    "PILOT_NAME",
    "Candidate",
    "Entry",
    "Interrupted",
    "Listener",
    "Live",
    "Notebook",
    "Preview",
    "Run",
    "Verdict",
    "cancel",
    "enqueue",
    "init",
    "live",
    "plan",
    "read_pilot",
    "resume",
    "server_log",
    "verify",
    "work_through_queue",
]


def init(*evidence: PathLike, command: Sequence[str] = (), output: PathLike = PILOT_NAME) -> Path:
    """Writes a pilot file, and overwrites none. `command` is for evidence that does not hold the server's."""
    path, inputs = Path(output), [*map(Path, evidence)]
    report = api.check(*inputs, settings=find_settings(path.parent)) if inputs and not path.exists() else None
    try:
        if path.exists():
            raise FileExistsError
        text = draft.draft(report, inputs, command, path.parent)
        with path.open("x", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(
            path, "this exists, and init overwrites nothing", "Edit it, or choose another -o."
        ) from None
    except OSError as error:
        raise InputError(path, f"cannot be written ({error.strerror})", "Choose another -o.") from None
    return path


def plan(
    pilot: PathLike, *candidates: Candidate, again: bool = False, ray: str | None = None
) -> list[Preview]:
    """What `verify` would run, and its cost. Starts and writes nothing."""
    read = read_pilot(Path(pilot))
    notebook = Notebook(read.notebook) if read.notebook.exists() else None
    return [
        preview(experiment, notebook, again) for experiment in _designed(read, candidates, ray is not None)
    ]


def verify(
    pilot: PathLike,
    *candidates: Candidate,
    again: bool = False,
    listener: Listener | None = None,
    ray: str | None = None,
    nodes: Sequence[str] = (),
) -> list[Entry]:
    """Tests each candidate: those given, else the pilot file's, else the first finding's remedy.

    An experiment that the notebook has is resumed, unless `again`. With `ray`, a cluster's address,
    candidates run at once on its nodes, or on the `nodes` named. Raises `Interrupted` on a signal.
    """
    read, cluster = read_pilot(Path(pilot)), Nodes.of(ray, nodes)
    experiments, notebook = _designed(read, candidates, bool(cluster)), Notebook(read.notebook, create=True)
    with Workspace(notebook.path).held():
        return _run(read, notebook, experiments, listener, "started", again, cluster)


def enqueue(pilot: PathLike, *candidates: Candidate, again: bool = False) -> list[Entry]:
    """As `verify`, but in a process of its own that outlives this one, and after any that is at work."""
    read = read_pilot(Path(pilot))
    experiments, notebook = _designed(read, candidates), Notebook(read.notebook, create=True)
    for experiment in experiments:
        if experiment.request_as_stored() != experiment.request.model_dump(
            mode="json", exclude_defaults=True
        ):
            raise HorusError(
                "This change holds a secret, which the notebook cannot keep. Put it in the environment."
            )
        if not again and (earlier := notebook.latest(experiment.key)):
            _refuse_if_running(notebook, earlier.id)
    numbers = [enter(notebook, experiment, "queued", again) for experiment in experiments]
    _start_a_worker(notebook, numbers)
    return [notebook.entry(number) for number in numbers]


def resume(notebook: Notebook, experiment: int) -> None:
    """Queues an experiment that was cancelled, was interrupted or ran out of budget."""
    if (entry := notebook.entry(experiment)).design.campaign:
        raise HorusError(
            f"Experiment {experiment} is a part of `horus-rules optimize`. Run that again to go on."
        )
    if node := last_node(notebook.runs(experiment)):
        raise HorusError(
            f"Experiment {experiment} ran on the node {node}. Run `verify --ray` again to go on."
        )
    _refuse_if_running(notebook, entry.id)
    notebook.update(experiment, state="queued", queued=time.time(), stopped=None)
    _start_a_worker(notebook, [experiment])


def cancel(notebook: Notebook, experiment: int) -> None:
    """Takes it off the queue, or stops it within a second or so. Its finished runs are kept."""
    if notebook.entry(experiment).state != "finished":
        notebook.update(experiment, state="cancelled")
    workspace = Workspace(notebook.path)
    with suppress(InUseError), workspace.held():  # its process may have been killed, and left its server
        workspace.clear_up(notebook, _masker())


def live(notebook: Notebook) -> Live | None:
    """What the process at work on this notebook is doing, if there is one."""
    return Workspace(notebook.path).live()


def server_log(notebook: Notebook, experiment: int, run: int, most_bytes: int = 2**16) -> str:
    """The end of a run's log, whether it is running or has ended."""
    if running := Workspace(notebook.path).scratch.log(scratch_name(experiment, run), _masker(), most_bytes):
        return running
    return notebook.files(experiment, run).get("server.log", b"")[-most_bytes:].decode(errors="replace")


def work_through_queue(notebook: Notebook, *only: int, listener: Listener | None = None) -> None:
    """Waits for any other process to be done with the notebook. What stops an experiment is saved with it."""
    workspace = Workspace(notebook.path)
    with workspace.held(wait=True):
        while entry := notebook.take_from_queue(only):
            workspace.publish(Live(experiment=entry.id, name=entry.design.name, stage="preparing"))
            workspace.withdraw(entry.id)
            try:
                pilot = read_pilot(Path(entry.pilot))
                (experiment,) = _designed(pilot, [Candidate.model_validate(entry.request)])
                if not (latest := notebook.latest(experiment.key)) or latest.id != entry.id:
                    raise HorusError(
                        "Its pilot file has changed, or a later experiment repeats it. Queue it anew."
                    )
                _run(pilot, notebook, [experiment], listener, None)
            except HorusError as error:
                notebook.update(entry.id, stopped=str(error))
            except Exception as error:
                notebook.update(
                    entry.id, stopped=f"A bug in horus-rules ({error!r}). See {workspace.worker_log}."
                )
                raise


def _designed(pilot: Pilot, given: Sequence[Candidate], on_nodes: bool = False) -> list[Experiment]:
    bench = Bench(pilot, on_nodes)
    return design_experiments(bench, given, lambda: api.check(*pilot.evidence, **check_options(pilot)))


def check_options(pilot: Pilot) -> api.Options:
    return api.Options(rules=pilot.rules, settings=find_settings(pilot.file.parent))


def metric_of(pilot: Pilot, capture: Path, metric: str) -> Answer:
    return api.query(capture, expression=metric, **check_options(pilot))


def _run(
    pilot: Pilot,
    notebook: Notebook,
    experiments: list[Experiment],
    listener: Listener | None,
    state: State | None,
    again: bool = False,
    nodes: Nodes | None = None,
) -> list[Entry]:
    listener, earlier = listener or Listener(), [] if again else _machines_so_far(notebook, experiments)
    with occupying(notebook, experiments[0].bench, listener.on_note, nodes, earlier) as crew:
        entered = {enter(notebook, each, state, again): each for each in experiments}
        return Session(notebook, entered, partial(metric_of, pilot), listener).run(crew)


def _machines_so_far(notebook: Notebook, experiments: list[Experiment]) -> list[Machine]:
    """Of those that will go on."""
    entries = (notebook.latest(experiment.key) for experiment in experiments)
    unsettled = (entry.id for entry in entries if entry and entry.verdict.awaits)
    return [run.machine for number in unsettled for run in finished(notebook.runs(number))[:1]]


def _masker() -> Masker:
    return Masker(secrets_in((), os.environ))


def _refuse_if_running(notebook: Notebook, experiment: int) -> None:
    if (now := live(notebook)) and now.of(experiment) and notebook.state(experiment) == "started":
        raise HorusError(f"Experiment {experiment} is running already.")


def _start_a_worker(notebook: Notebook, numbers: list[int]) -> None:
    """It runs these alone, so that each experiment has the environment in which it was queued."""
    command = [sys.executable, "-P", "-m", "horus_rules", "notebook", "work", *map(str, numbers)]
    with Workspace(notebook.path).worker_log.open("ab") as log:
        worker = subprocess.Popen(
            [*command, "--notebook", notebook.path.absolute()],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    threading.Thread(target=worker.wait, daemon=True).start()  # or it would linger as a zombie
