"""Keeps several sites at work at once, each for a thread.

The threads take turns: one runs at a time, and gives way only while it waits for its site. So what they
share, such as a campaign or a budget, needs no lock of its own.
"""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import count
from typing import TypeVar

from horus_rules.cluster.jobs import ClusterError, NodeLostError, WorkerLostError
from horus_rules.lab.capture.signals import holding_signals
from horus_rules.lab.verify.site import CALLED_OFF, Ground, Interrupted, Site
from horus_rules.lab.verify.workspace import Workspace

T = TypeVar("T")

_LOOK_EVERY_S = 0.1
_WORKERS = 3  # that may die at one step


class Crew:
    """It is the turn of the thread that made it."""

    def __init__(self, workspace: Workspace, say: Callable[[str], None]) -> None:
        self.workspace, self.say = workspace, say
        self.sites: list[Site] = []
        self.at_work: list[Post] = []
        self.own = Post(self)  # for that thread
        self._turn = threading.Condition(threading.Lock())
        self._turn.acquire()

    @property
    def has_room(self) -> bool:
        return len(self.at_work) < max(len(self.sites), 1)

    def begin(self, work: Callable[["Post"], None]) -> "Post":
        """Returns when the work first waits for its site. With one site, that is when it is done."""

        def in_turn() -> None:
            with self._turn:
                begun.set()
                self._turn.notify_all()
                try:
                    work(post)
                except BaseException as error:
                    post.error = error
                post.leave()
                post.is_over = True

        post, begun = Post(self), threading.Event()
        self.own.leave()
        if len(self.sites) == 1 and not self.at_work:
            work(self.own)
            post.is_over = True
        else:
            self.at_work.append(post)
            with holding_signals() as signals:  # or Ctrl-C would go on without the turn
                threading.Thread(target=in_turn, daemon=True).start()
                self._turn.wait_for(begun.is_set)
            if signals:
                raise Interrupted(signals[0])
        return post

    def wait(self, or_until: Callable[[], bool] = lambda: False) -> None:
        """Until some work is over. Raises what that raised, or `Interrupted`."""
        with holding_signals() as signals:
            while not (signals or or_until() or any(post.is_over for post in self.at_work)):
                self._turn.wait(_LOOK_EVERY_S)
        if signals:
            raise Interrupted(signals[0])
        for post in [post for post in self.at_work if post.is_over]:
            self.at_work.remove(post)
            if post.error:
                raise post.error

    def call_off(self, posts: Collection["Post"]) -> None:
        """Returns when their servers have ended. A signal meanwhile hurries that."""
        posts = [post for post in posts if post in self.at_work]
        with holding_signals() as signals:
            while not all(post.is_over for post in posts):
                for post in posts:
                    post.signals[:] = [CALLED_OFF, *signals]
                self._turn.wait(_LOOK_EVERY_S)
        self.at_work = [post for post in self.at_work if post not in posts]
        if signals:
            raise Interrupted(signals[0])

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Gives way to the other threads."""
        self._turn.release()
        try:
            yield
        finally:
            self._turn.acquire()

    def free_site(self, node: str | None, signals: list[int]) -> Site:
        """Waits for that node if it is one of ours, and else for any."""
        while not signals:
            if not self.sites:
                raise ClusterError("Every node has left the cluster. Bring one back, and run this again.")
            taken = [post.held for post in (self.own, *self.at_work)]
            wanted = [site for site in self.sites if site.hardware.machine.node == node] or self.sites
            if site := next((site for site in wanted if site not in taken), None):
                return site
            self._turn.wait(_LOOK_EVERY_S)
        raise Interrupted(signals[0])


class Post:
    """One thread's place in the crew. It has one site at a time, from when it first needs one."""

    def __init__(self, crew: Crew) -> None:
        self.crew, self.signals = crew, list[int]()
        self.held: Site | None = None
        self.experiments: set[int] = set()
        self.is_over = False
        self.error: BaseException | None = None

    @property
    def site(self) -> Site:
        self.held = self.held or self.crew.free_site(None, self.signals)
        return self.held

    @property
    def ground(self) -> Ground:
        return Ground(self.crew.workspace.scratch, self.signals)

    def take_up(self, experiment: int, node: str | None) -> None:
        """Goes to the node that it last ran on, or waits for another thread that has it now."""
        self.experiments.add(experiment)
        for other in self.crew.at_work:
            if other is not self and other.held and experiment in other.experiments:
                node = other.held.hardware.machine.node
        if node and any(site.hardware.machine.node == node for site in self.crew.sites):
            self.leave()
            self.held = self.crew.free_site(node, self.signals)

    def leave(self) -> None:
        self.held = None

    def persist(self, step: Callable[[Site], T]) -> T:
        """Takes the step again if its worker dies, and on another site if its node is lost."""
        deaths = count(1)
        while True:
            site = self.site
            try:
                return step(site)
            except WorkerLostError as error:
                if next(deaths) == _WORKERS:
                    raise
                self.crew.say(f"The worker on {error.node.name} died. Another takes its place.")
            except NodeLostError as error:
                self.leave()
                self.crew.sites.remove(site)
                if not self.crew.sites:
                    raise
                self.crew.say(f"The node {error.node.name} left the cluster. Its work goes to another.")
            if self.signals:
                raise Interrupted(self.signals[0])
