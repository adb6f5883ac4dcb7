"""Follows the notebook, whichever screen is in view. The experiments run in a process of their own."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from horus_rules import api
from horus_rules.errors import HorusError
from horus_rules.tui.experiments.pilots import PilotFile, find_pilot

if TYPE_CHECKING:
    from horus_rules.experiments import Entry, Live
    from horus_rules.tui.app import Explorer

_POLL_SECONDS = 1
_SETTLED_SECONDS = 3  # two writes that are closer may leave a file with one time

_followers: "WeakKeyDictionary[Explorer, Follower]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Reading:
    pilot: PilotFile | None = None
    passed_over: list[Path] = field(default_factory=list)  # pilot files of other runs
    notebook: Path | None = None  # once it exists
    written: float | None = None  # when, if that is long enough ago to tell a later write by
    entries: "list[Entry]" = field(default_factory=list)
    live: "Live | None" = None
    trouble: str = ""

    @property
    def outline(self) -> object:
        """All but the progress within an experiment."""
        return self.pilot, self.notebook, self.trouble, self.entries, [*map(self.standing, self.entries)]

    def entry(self, number: int | None) -> "Entry | None":
        return next((each for each in self.entries if each.id == number), None)

    def standing(self, entry: "Entry") -> str:
        from horus_rules.render.experiments.notebook import standing

        return standing(entry, self.live)

    def is_under_way(self, entry: "Entry") -> bool:
        """What is queued behind nothing may have lost its worker."""
        return bool(self.live) and self.standing(entry) in ("running", "queued")


class Follower:
    def __init__(self, app: "Explorer", pilot: Path | None, keeps_notebook: bool) -> None:
        self.pilot = pilot  # where the user named one
        self.keeps_notebook = keeps_notebook  # the user named that, so the pilot's does not replace it
        self.reading = Reading()
        self.on_look: Callable[[], object] = lambda: None
        self._app, self._looking, self._owes_a_check = app, asyncio.Lock(), False
        self._inputs = app.session.inputs
        app.set_interval(_POLL_SECONDS, self.look)

    async def look(self) -> None:
        app, session = self._app, self._app.session
        async with self._looking:
            if not session.loads:
                return
            if self._inputs and self._inputs != session.inputs:  # what was named was for the run before
                self.pilot, self.keeps_notebook = None, False
            self._inputs = session.inputs
            with app.showing_errors():
                before, self.reading = self.reading, await asyncio.to_thread(self._read)
                self._tell_the_news(before, self.reading)
                if (notebook := self.reading.notebook) and not _is_same(notebook, self._checked_with):
                    session.options = session.options | api.Options(notebook=notebook)
                    self._owes_a_check |= any(each.verdict.ratio for each in self.reading.entries)
                if self._owes_a_check and app.check_action("check_again", ()):
                    self._owes_a_check = False
                    app.action_check_again()
                self.on_look()

    @property
    def _checked_with(self) -> Path | None:
        return Path(given) if (given := self._app.session.options.get("notebook")) else None

    def _read(self) -> Reading:
        found = Reading()
        try:
            found = Reading(*find_pilot(self.pilot, self._inputs))
            own = found.pilot.notebook if found.pilot and not self.keeps_notebook else None
            path = own or self._checked_with
            return self._with_notebook(found, path) if path and path.is_file() else found
        except (HorusError, OSError) as error:
            return replace(found, trouble=str(error))

    def _with_notebook(self, found: Reading, path: Path) -> Reading:
        from horus_rules.experiments import Notebook, live

        written, notebook, last = path.stat().st_mtime, Notebook(path), self.reading
        entries = last.entries if (path, written) == (last.notebook, last.written) else notebook.entries()
        settled = written if abs(time.time() - written) > _SETTLED_SECONDS else None
        return replace(found, notebook=path, written=settled, entries=entries, live=live(notebook))

    def _tell_the_news(self, before: Reading, now: Reading) -> None:
        if not (now.notebook and _is_same(now.notebook, before.notebook)):
            if now.live:
                self._app.notify(
                    f"{now.live.name}\nThe Experiments screen follows it.",
                    title=f"Experiment {now.live.experiment} is running",
                )
            return
        for entry in now.entries:
            was = before.entry(entry.id)
            has_ended = _has_ended(entry) and not (was and _has_ended(was))
            if has_ended and entry.state != "cancelled":
                self._announce(entry)
            if has_ended or (was and was.verdict.result != entry.verdict.result):
                self._owes_a_check |= bool(entry.design.claim)

    def _announce(self, entry: "Entry") -> None:
        from horus_rules.render.experiments.verdict import headline

        verdict, is_finished = entry.verdict, entry.state == "finished"
        ratio = f": x{verdict.ratio:.3f}" if verdict.ratio else ""
        reason = (verdict.reason if is_finished else entry.stopped or "").partition("\n")[0]
        self._app.notify(
            f"{entry.design.name}{ratio}. {reason}",
            title=f"Experiment {entry.id}: {headline(verdict) if is_finished else 'stopped'}",
            severity="information" if verdict.result == "kept" else "warning",
            timeout=12,
        )


def follow(app: "Explorer", pilot: Path | None = None, keeps_notebook: bool = False) -> Follower:
    """The app's one follower, which the first call starts."""
    if app not in _followers:
        _followers[app] = Follower(app, pilot, keeps_notebook)
    return _followers[app]


def _has_ended(entry: "Entry") -> bool:
    return entry.state in ("finished", "cancelled") or bool(entry.stopped)


def _is_same(path: Path, other: Path | None) -> bool:
    return other is not None and path.resolve() == other.resolve()
