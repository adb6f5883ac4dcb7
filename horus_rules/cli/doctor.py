"""`horus-rules doctor`."""

from dataclasses import asdict

from horus_rules.cli.common import Format, OutputFormat, print_json
from horus_rules.render.terminal import console


def doctor(output: OutputFormat = Format.TEXT) -> None:
    """Say what is installed, and what each missing part would add. `check` needs none of them."""
    from horus_rules.doctor import identity, parts
    from horus_rules.render.layout import Block, Heading, Labelled, Paragraph, print_blocks

    every = [*parts()]
    if output is Format.JSON:
        print_json({"schema": 1, "program": identity(), "parts": [*map(asdict, every)]})
        return
    blocks: list[Block] = [Paragraph(identity())]
    if found := [(part.name, part.found) for part in every if part.found]:
        blocks += [Heading("Found"), Labelled(found)]
    if missing := [(part.name, f"{part.adds}. {part.how}.") for part in every if not part.found]:
        blocks += [Heading("Missing", "What each would add. `check` needs none of them."), Labelled(missing)]
    print_blocks(blocks, console())
