"""A node as a site: errands and folders go there, and runs, logs and captures come back."""

import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from horus_rules.cluster.jobs import ClusterError, Node
from horus_rules.cluster.residents import Resident
from horus_rules.errors import InputError
from horus_rules.lab.nodes.luggage import for_a_node, packed
from horus_rules.lab.nodes.outpost import Greeting, News, Outpost
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.command import Command
from horus_rules.lab.verify.records import Run
from horus_rules.lab.verify.site import Ground, Hardware, Interrupted
from horus_rules.masking import secrets_in

T = TypeVar("T")
Arguments = ParamSpec("Arguments")

_SENT, _MADE = "sent", "made"  # on the node. Under each, a folder has the path that it has here
_TO_STOP_S = 40  # longer than a server is given


class NodeSite:
    """After its worker has died, the next use starts another."""

    hardware: Hardware  # once it is open

    def __init__(self, node: Node, bench: Bench, waiting: Callable[[], AbstractContextManager[None]]) -> None:
        self.node, self._bench, self._waiting = node, bench, waiting
        self._resident: Resident[Outpost] | None = Resident(node, Outpost)  # now, so that all start at once
        self._greeting: Greeting | None = None
        self._was_open = False
        self._carried: set[Path] = set()
        self._secrets: set[str] = set()  # of the commands that go there, and never of our shell

    def open(self) -> Greeting:
        """Raises `HorusError` if no server can run there."""
        if not self._greeting:
            self._resident = self._resident or Resident(self.node, Outpost)
            self._greeting = self._call(Outpost.open, self._bench, self.node.name, self._was_open)
            self.hardware, self._was_open = self._greeting.hardware, True
        return self._greeting

    def close(self, patience: float = _TO_STOP_S) -> None:
        if self._resident:
            with suppress(ClusterError):
                self._call(Outpost.close, patience)
        self._forget_the_worker()

    def carried(self, command: Command) -> Command:
        self._secrets.update(secrets_in(command.words, command.environment({})))
        return for_a_node(command, self._bench, self.open().search_path, self._carry)

    @contextmanager
    def filling(self, folder: Path) -> Iterator[Path]:
        there = self._there(_MADE, folder)
        yield there
        self._call(Outpost.pack, there)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder) as parcel:
                while piece := self._call(Outpost.piece):
                    parcel.write(piece)
                parcel.seek(0)
                with tarfile.open(fileobj=parcel) as archive:
                    archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
                    archive.extractall(folder)
        except OSError as error:
            raise InputError(folder, f"cannot be written ({error.strerror})", "Make room.") from None

    def run(self, errand: Callable[[Ground], T], ground: Ground, heeds_signals: bool = True) -> T:
        self.open()
        self._call(Outpost.begin, errand, [*self._secrets])
        mirrored: set[str] = set()
        try:
            while not (news := self._call(Outpost.news, [*ground.signals])).is_over:
                if ground.signals and not heeds_signals:
                    raise Interrupted(ground.signals[0])
                mirrored |= news.logs.keys()
                self._pass_on(news, ground)
        except BaseException:
            self.close(_TO_STOP_S * heeds_signals)
            raise
        for name in mirrored:
            ground.scratch.remove(name)
        result: T = self._call(Outpost.result)
        return result

    def as_here(self, text: str) -> str:
        root = self.open().root
        return text.replace(str(root / _SENT), "").replace(str(root / _MADE), "")

    def _pass_on(self, news: News, ground: Ground) -> None:
        if news.stage:
            ground.tell(*news.stage)
        for name, log in news.logs.items():
            ground.scratch.mirror(name, self.as_here(log))
        if news.ended:
            run, files = news.ended
            files["server.log"] = self.as_here(files["server.log"].decode()).encode()
            ground.keep(Run.model_validate_json(self.as_here(run.model_dump_json())), files)

    def _carry(self, folder: Path) -> Path:
        """Once, so that an edit in the middle of an experiment cannot change its candidate."""
        if folder not in self._carried:
            self._call(Outpost.unpack, packed(folder), self._there(_SENT, folder))
            self._carried.add(folder)
        return self._there(_SENT, folder)

    def _there(self, part: str, path: Path) -> Path:
        return self.open().root / part / path.resolve().relative_to("/")

    def _call(
        self,
        method: Callable[Concatenate[Outpost, Arguments], T],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> T:
        assert self._resident
        try:
            with self._waiting():
                return self._resident.call(method, *arguments, **options)
        except ClusterError:
            self._forget_the_worker()
            raise
        except OSError as error:
            cause = getattr(error, "cause", error)  # without the traceback that Ray adds
            step = "Check that its temporary folder has room, and run this again."
            raise ClusterError(f"On the node {self.node.name}: {cause}. {step}") from None

    def _forget_the_worker(self) -> None:
        if self._resident:
            self._resident.end()
        self._resident, self._greeting, self._carried = None, None, set()
