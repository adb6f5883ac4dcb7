"""The command palette: the commands, and every finding, rule, flag, metric and collection by its name."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, cast

from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from horus_rules.diagnose.browse.rows import Row, Rows
from horus_rules.tui.screens import SCREENS
from horus_rules.tui.text import plain

if TYPE_CHECKING:
    from horus_rules.tui.app import Explorer

Entry = tuple[str, str, Callable[[], object]]  # its name, its kind, and what it does

_MOST = 30


class Everything(Provider):
    async def startup(self) -> None:
        app = cast("Explorer", self.app)
        self._first, self._rest = [*_commands(app)], [*_of_the_run(app)]

    async def discover(self) -> Hits:
        for name, kind, act in self._first:
            yield DiscoveryHit(_line(name, kind), partial(self._do, act), text=name)

    async def search(self, query: str) -> Hits:
        # Textual's own matcher reads what it is given as markup.
        words = query.lower().replace("-", "_").split()
        found = [
            each
            for each in (*self._first, *self._rest)
            if all(w in f"{each[0]} {each[1]}".lower() for w in words)
        ]
        found.sort(key=lambda each: each[0].lower() != " ".join(words))
        for number, (name, kind, act) in enumerate(found[:_MOST]):
            yield Hit(1 / (number + 1), _line(name, kind), partial(self._do, act), text=name)

    def _do(self, act: Callable[[], object]) -> None:
        with cast("Explorer", self.app).showing_errors():
            act()


def _line(name: str, kind: str) -> Content:
    return plain(name, "bold") + plain(f"  {kind}", "not bold $foreground-muted")


def _commands(app: "Explorer") -> Iterator[Entry]:
    from horus_rules.tui.findings.screen import ShowRules

    for finding in app.session.report.findings:
        show = partial(app.go, "findings", ShowRules(rule=finding.rule))
        yield finding.rule, f"finding, {finding.status}: {finding.title}", show
    yield from ((name.capitalize(), "screen", partial(app.go, name)) for name in SCREENS)
    yield "Open another run", "^o", app.action_choose
    yield "Check again", "^r", app.action_check_again
    yield "Light or dark", "^t", app.action_toggle_dark
    yield "Theme", "choose among all", app.action_change_theme
    yield "Screenshot", "save the screen as SVG", lambda: app.notify(f"Saved {app.save_screenshot()}")
    yield "Help", "?", app.action_help
    yield "Quit", "q", app.exit


def _of_the_run(app: "Explorer") -> Iterator[Entry]:
    from horus_rules.tui.findings.screen import ShowRules
    from horus_rules.tui.overview.screen import Define
    from horus_rules.tui.status import answers

    run, report = app.session.run, app.session.report
    collections = {link.name: link.target for link in run.links()}
    yield from ((name, "collection", partial(app.go, "walk", rows)) for name, rows in collections.items())
    for each in (each for each in answers(report) if not each.is_ranked):
        yield each.rule, f"rule, {each.status}", partial(app.go, "findings", ShowRules(rule=each.rule))
    yield from ((name, "metric", partial(app.go, "overview", Define(name))) for name in report.metrics)
    for flag in run.values(flags) if isinstance(flags := collections.get("flags"), Rows) else ():
        value = flag["effective"] or flag["requested"]
        kind = f"flag = {value[:40]}" if value else "flag"
        yield flag["name"], kind, partial(app.go, "walk", Row("flags", flag["id"]))
