"""Writes docs/explore.svg: `explore` on its synthetic demo."""

import asyncio
import re
from pathlib import Path

from horus_rules.tui.app import Explorer
from horus_rules.tui.chooser import DEMO
from horus_rules.tui.session import Session

PICTURE = Path(__file__).parent.parent / "docs" / "explore.svg"
_SIZE = (140, 34)
_TITLE = "horus-rules explore, on a synthetic trace"


async def picture() -> str:
    session = Session([DEMO])
    session.load()
    async with Explorer(session).run_test(size=_SIZE) as pilot:
        await pilot.pause(1)
        svg = pilot.app.export_screenshot(title=_TITLE, simplify=True)
    session.close()
    # The picture fetches no font, and its style names do not change from run to run.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code, monospace", "Menlo, DejaVu Sans Mono, Consolas, monospace")
    return re.sub(r"terminal-\d+", "terminal", svg)


if __name__ == "__main__":
    PICTURE.write_text(asyncio.run(picture()), encoding="utf-8")
