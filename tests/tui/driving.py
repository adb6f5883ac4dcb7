"""Drives the app as a user would, and reads the screen as text."""

import asyncio
import functools
import gc
from contextlib import asynccontextmanager

from textual import events

from horus_rules.tui.app import Explorer
from horus_rules.tui.loading import LoadingScreen

SMALL, LARGE = (80, 24), (160, 48)


def in_a_loop(test):
    """Lets pytest run an `async def` test."""

    @functools.wraps(test)
    def running(*arguments, **named):
        usual = gc.get_threshold()
        gc.set_threshold(100_000)  # as the command line does
        try:
            asyncio.run(test(*arguments, **named))
        finally:
            gc.set_threshold(*usual)

    return running


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def settle(self):
        """Waits until no work is left, that which other work started included."""
        await self.pilot.pause()
        async with asyncio.timeout(300):
            while (busy := self._busy()) or isinstance(self.app.screen, LoadingScreen):
                await asyncio.gather(*(each.wait() for each in busy), return_exceptions=True)
                await self.pilot.pause()

    def _busy(self):
        return [each for each in self.app.workers if not each.is_finished and each.group != "forever"]

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def type(self, text):
        await self.pilot.press(*text)
        await self.settle()

    async def click(self, *arguments, **named):
        await self.pilot.click(*arguments, **named)
        await self.settle()

    async def click_on(self, text, line=None, times=1):
        lines = self.screen.splitlines()
        y = line or next(y for y, each in enumerate(lines) if text in each)
        for _ in range(times):
            await self.click(offset=(lines[y].index(text), y))

    async def burst(self, *keys):
        """All at once, as over a slow connection."""
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await self.pilot.pause(0.1)
        await self.settle()

    async def paste(self, text):
        """Quicker than typing it."""
        self.app.post_message(events.Paste(text))
        await self.pilot.pause()
        await self.settle()

    async def walk(self, edge):
        """Moves down to an edge of the Walk screen, and follows it."""
        for _ in range(30):
            if f"▸ {edge} " in self.screen:
                return await self.press("enter")
            await self.press("j")
        raise AssertionError(f"no edge {edge} in\n{self.screen}")

    async def edit(self, file, text):
        file.write_text(text)
        await self.app.look_at_rules()
        await self.settle()

    async def resize(self, size):
        await self.pilot.resize_terminal(*size)
        await self.settle()

    @property
    def screen(self):
        """What the terminal shows, without its colours."""
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    @property
    def messages(self):
        return [each.message for each in self.app._notifications]

    async def at_both_sizes(self):
        """The screen at 80 x 24 and at 160 x 48, below the tabs, for one snapshot."""
        before, screens = tuple(self.app.size), {}
        for size in sorted((SMALL, LARGE), key=lambda size: size == before):
            await self.resize(size)
            screens[size] = self.screen.partition("\n")[2]
        return f"{screens[SMALL]}\n\n{screens[LARGE]}"


@asynccontextmanager
async def exploring(session, size=SMALL):
    """An error that the app took for a bug of its own fails the test."""
    app = Explorer(session)
    async with app.run_test(size=size) as pilot:
        user = User(pilot)
        await user.settle()
        try:
            yield user
        finally:
            assert not app.bugs, app.bugs[0]
