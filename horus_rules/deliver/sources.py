"""What a bundle is made from: a pilot's notebook and campaign, and the secrets and prompts that they know."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from horus_rules import cache
from horus_rules.agents.campaign import FILE_NAME, Campaign, read_campaign
from horus_rules.deliver.quotes import Quotes
from horus_rules.deliver.scrubber import Scrubber
from horus_rules.engines.serving import ENGINES
from horus_rules.errors import HorusError, InputError
from horus_rules.lab import load, quality
from horus_rules.lab.verify.command import Command
from horus_rules.lab.verify.notebook import Entry, Notebook
from horus_rules.lab.verify.pilot import Pilot
from horus_rules.lab.verify.records import Run
from horus_rules.masking import Masker, secrets_in


@dataclass(frozen=True)
class Sources:
    pilot: Pilot
    campaign: Campaign | None
    notebook: Notebook | None
    entries: list[Entry]
    runs: dict[int, list[Run]]
    others: int  # the notebook's experiments that are not this pilot's

    def masker(self) -> Masker:
        pilot = self.pilot
        typed = [pilot.server.command, pilot.quality.lm_eval_command]
        typed += [words for each in pilot.candidate for words in (each.change, each.command)]
        secrets = [secret for words in typed for secret in secrets_in(words, {})]
        return Masker([*secrets, *secrets_in((), pilot.server.env), *secrets_in((), os.environ)])

    def digest(self, prompts: bool) -> str:
        """The same while nothing has been run or changed."""
        pilot = self.masker().document(self.pilot.model_dump(mode="json", exclude={"server", "candidate"}))
        made = {number: [run.ended for run in runs] for number, runs in self.runs.items()}
        return cache.key(prompts, pilot, self.campaign, self.entries, made)

    def scrubber(self, prompts: bool) -> Scrubber:
        if prompts:
            return Scrubber(self.masker())
        runs, gate = [run for runs in self.runs.values() for run in runs], self.pilot.quality
        asked = {marks.name for run in runs if run.probe for marks in run.probe.marks}
        is_private = self._workloads() or gate.text or gate.questions or asked - {"generated questions"}
        scrubber = Scrubber(self.masker(), Quotes(self._prompts()), bool(is_private))
        scrubber.learn_failures(runs)
        return scrubber

    def _workloads(self) -> set[tuple[Path, int]]:
        """Each file, with how many of its entries were sent; 0 for all."""
        levels = [level.as_table() for level in self.pilot.workload.levels()]
        levels += [level for entry in self.entries for level in entry.design.workloads]
        return {(Path(str(each["file"])), int(each.get("requests", 0))) for each in levels if "file" in each}

    def _prompts(self) -> Iterator[object]:
        """Of the files that can still be read. A log's lines are left out whether or not they quote these."""
        for file, requests in self._workloads():
            with suppress(HorusError):  # the screens take as many entries again, and so does the final
                sent = load.Workload(file=file, requests=3 * requests or None, concurrency=1, output_tokens=1)
                for each in load.prepare(sent).conversations:
                    yield each.prompt, each.messages, each.follow_ups, each.options
        gate = self.pilot.quality.model_copy(update={"lm_eval_tasks": ()})
        for own in ({"questions": None}, {"text": None}) if gate.text or gate.questions else ():
            with suppress(HorusError):
                material = quality.prepare(gate.model_copy(update=own))
                yield [*material.short, *material.long] if material.quality.text else []
                yield [vars(question) for question in material.questions]


def sources_of(pilot: Pilot) -> Sources:
    folder = pilot.optimize.folder
    campaign = read_campaign(folder) if (folder / FILE_NAME).exists() else None
    notebook = Notebook(pilot.notebook) if pilot.notebook.exists() else None
    every = notebook.entries() if notebook else []
    own = _made_by(pilot, every)
    # A step's control may have other changes in it, so it says nothing without its campaign.
    entries = [e for e in own if not (e.design.campaign or (campaign and e.id in campaign.experiments))]
    if campaign and not _is_of(pilot, campaign, has_verified=bool(entries)):
        campaign = None
    if campaign:
        entries = [entry for entry in every if entry.id in campaign.experiments or entry in own]
    if not (entries or campaign):
        cause = f"there is nothing to bundle, since {pilot.notebook} holds no experiment"
        step = "Run `horus-rules optimize` or `horus-rules verify` first."
        if names := ", ".join(sorted({Path(entry.pilot).name for entry in every})):
            cause += " of its own"
            step = f"Name the pilot file that made them ({names}), with its optimize.folder as it was."
        raise InputError(pilot.file, cause, step)
    runs = {entry.id: notebook.runs(entry.id) for entry in entries if notebook}
    return Sources(pilot, campaign, notebook, entries, runs, len(every) - len(entries))


def _made_by(pilot: Pilot, entries: list[Entry]) -> list[Entry]:
    """Several pilot files may share a notebook. One whose folder was moved is known by its name."""
    named = [entry for entry in entries if Path(entry.pilot).name == pilot.file.name]
    here = [entry for entry in named if Path(entry.pilot).resolve() == pilot.file.resolve()]
    return [entry for entry in named if entry in here or not (here and Path(entry.pilot).exists())]


def _is_of(pilot: Pilot, campaign: Campaign, has_verified: bool) -> bool:
    """Pilot files share the default folder too. One that was renamed or copied goes on with its campaign."""
    if Path(campaign.pilot).name == pilot.file.name:
        return True
    typed = Command.of(pilot.server.command, {}).masked(Masker(secrets_in((), os.environ)))
    return not has_verified and typed.unplaced(ENGINES[campaign.engine]).words == campaign.baseline.words
