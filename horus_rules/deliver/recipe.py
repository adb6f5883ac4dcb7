"""Turns a bundle into the pilot file that tests its result on this machine, and finds what that lacks."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from horus_rules.agents.changes import Assembly, Change
from horus_rules.deliver.contents import Bundle, Input
from horus_rules.deliver.sums import sha256
from horus_rules.engines.serving import ENGINES
from horus_rules.engines.serving.arguments import name_of, without
from horus_rules.errors import HorusError
from horus_rules.lab.capture.local import can_run
from horus_rules.lab.overlay import diff_of
from horus_rules.lab.statistics import Arm
from horus_rules.lab.verify.command import Command
from horus_rules.lab.verify.pilot import Budget
from horus_rules.lab.verify.records import Design
from horus_rules.masking import MASK, secrets_in

_OF_A_LEVEL = ("requests", "concurrency", "rate")
_KEYS_OF_THE_SERVER = ("api_key", "admin_api_key")  # on loopback it needs none


@dataclass
class Recipe:
    """Its methods add to `needs`, without which it cannot run, and to `notes`."""

    bundle: Bundle
    design: Design  # of the final experiment, or else of one with the same control and load
    folder: Path  # of the new pilot file
    replacements: Mapping[str, str]
    source: Path | None
    needs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    diff: str = ""  # of what the overlay holds, made from the edits and never from the bundle's own diffs

    @property
    def changes(self) -> list[Change]:
        campaign = self.bundle.campaign
        return campaign.changes(campaign.kept) if campaign else []

    def commands(self, overlays: Path) -> dict[Arm, Command]:
        """Builds the overlay, if there are patches, in that folder."""
        final = self.bundle.manifest.result.command
        assert final
        control = self._here(self.design.commands["control"])
        if not any(change.edits or change.package for change in self.changes):
            return {"control": control, "candidate": self._here(final)}
        changes = [c.model_copy(update={"words": tuple(map(self._replaced, c.words))}) for c in self.changes]
        source = self._engine_source(control) if any(change.edits for change in changes) else None
        assembly = Assembly(ENGINES[self.design.engine], control, source, self.folder, overlays)
        try:
            candidate = assembly.command(changes)
            self.diff = diff_of(source, [edit for each in changes for edit in each.edits]) if source else ""
        except HorusError as error:
            version = f"{self.design.engine} {self.bundle.campaign and self.bundle.campaign.engine_version}"
            self.needs.append(f"{error} The patches are against {version}: name its package with --source.")
            candidate = assembly.command([change.model_copy(update={"edits": ()}) for change in changes])
        return {"control": control, "candidate": candidate}

    def pilot(self, commands: Mapping[Arm, Command]) -> dict[str, Any]:
        design, final = self.design, self.bundle.final
        control, candidate = commands["control"], commands["candidate"]
        self.needs += self._lacking(control, candidate)
        shared = {k: v for k, v in control.env.items() if v is not None and candidate.env.get(k) == v}
        server = {"command": _words(control, shared), "engine": design.engine, "env": shared}
        proofs = [design.log] if final else [change.proof for change in self.changes]
        change = {
            "name": "the final command",
            "command": _words(candidate, shared),
            "without": [k for k, v in candidate.env.items() if v is None and k in os.environ],
            "log": next(filter(None, proofs), None),
            "cache": ("own" if design.own_cache else "equal") if final else "auto",
        }
        targets, margins = design.targets, self.bundle.experiments[final.id].margins if final else {}
        pairs = self._terms("budget", "pairs").get("pairs")
        pairs = pairs if isinstance(pairs, int) else Budget().pairs
        tables: dict[str, dict[str, Any]] = {
            "server": server
            | self._terms("server", "start-timeout", "timeout")
            | {"ignore-flags": design.ignore_flags},
            "baseline": dict(design.baseline),
            "workload": _workload(design.workloads) | self._terms("workload", "warm-up"),
            "targets": {"ttft": targets.ttft_ns and f"{targets.ttft_ns}ns"}
            | targets.model_dump(exclude={"ttft_ns"}),
            "quality": self.bundle.manifest.terms.get("quality", {}) | margins,
            "decision": {"metric": design.metric, "margin": design.margin},
            "budget": {"pairs": max(pairs, final.verdict.valid_pairs if final else 0)},
        }
        if "draw" in design.workloads[0]:
            self.notes.append("It sends the workload's first prompts. The final experiment drew later ones.")
        for each in self.bundle.manifest.inputs:
            name, _, key = each.key.partition(".")
            tables[name][key] = str(self._input(each))
        filled = {name: table for name, own in tables.items() if (table := _filled(own))}
        return {"version": 1, **filled, "candidate": [_filled(change)]}

    def shown(self, command: Command) -> str:
        """All of it, but for the secrets that the user has put back."""
        secrets = secrets_in([*self.replacements.values()], {})
        secrets += [new for old, new in self.replacements.items() if MASK in old and new]
        words, env = command.words, command.env
        for secret in secrets:
            words = tuple(word.replace(secret, MASK) for word in words)
            env = {name: value and value.replace(secret, MASK) for name, value in env.items()}
        return str(Command(words=words, env=env))

    def _terms(self, table: str, *keys: str) -> dict[str, Any]:
        """Only these, so that nothing takes the place of what the plan shows."""
        return {key: value for key, value in self.bundle.manifest.terms.get(table, {}).items() if key in keys}

    def _replaced(self, text: str) -> str:
        for old, new in self.replacements.items():
            text = text.replace(old, new)
        return text

    def _here(self, command: Command) -> Command:
        """With the user's replacements, and without what was masked."""
        aliases = ENGINES[self.design.engine].aliases
        words = without([*map(self._replaced, command.words)], _KEYS_OF_THE_SERVER, aliases)
        env = {name: value and self._replaced(value) for name, value in command.env.items()}
        masked = [name for name, value in env.items() if value and MASK in value]
        flags = [
            (word if word.startswith("-") else before).partition("=")[0]
            for before, word in zip(["", *words], words, strict=False)
            if (word == MASK and before.startswith("-"))
            or (word.startswith("-") and word.endswith(f"={MASK}"))
        ]
        self.notes += (
            f"`{name}` held a secret, so it is left out. If the server needs it, set it in your shell."
            for name in (*flags, *(name for name in masked if name not in os.environ))
        )
        words = without(words, [name_of(flag, aliases) for flag in flags], aliases)
        return Command(words=tuple(words), env={k: v for k, v in env.items() if k not in masked})

    def _engine_source(self, control: Command) -> Path | None:
        """Nothing is run to find it."""
        name, campaign = self.design.engine, self.bundle.campaign
        program = shutil.which(control.words[0], path=control.environment(os.environ).get("PATH"))
        beside = Path(program).parent.parent.glob(f"lib/python3*/*-packages/{name}") if program else ()
        before = [Path(self._replaced(campaign.source))] if campaign and campaign.source else []
        places = [self.source / name, self.source] if self.source else [*beside, *before]
        if source := next((place for place in places if (place / "__init__.py").is_file()), None):
            self.notes.append(f"The patches go into an overlay of {source}, which is not changed.")
        return source

    def _lacking(self, control: Command, candidate: Command) -> Iterator[str]:
        for command in (control, candidate):
            if not can_run(program := command.words[0], self.folder, command.environment(os.environ)):
                yield f"`{program}` is not a program here. Name yours with --replace {program}=YOURS."
            for word in (word for word in command.words if MASK in word):
                yield f"`{word}` held a secret. Give it whole, with --replace '{word}=YOURS'."
        known = {*_paths(control), control.words[0], candidate.words[0]}
        for path in _paths(candidate):
            if not (Path(self.folder, path).exists() or Path(path).is_relative_to(self.folder)):
                advice = f"{path} is not here. Name yours with --replace {path}=YOURS."
                if path not in known:
                    yield advice
                elif path != candidate.words[0]:
                    self.notes.append(advice)

    def _input(self, wanted: Input) -> Path:
        given = Path(self._replaced(wanted.path)).absolute()
        if wanted.bundled and str(given) == wanted.path:
            return self.folder / wanted.bundled
        if not given.is_file():
            self.needs.append(
                f"`{wanted.key}` holds prompts, so it was left out, and {given} is not here. "
                f"Name your copy with --replace {wanted.path}=YOURS."
            )
        elif wanted.sha256 and sha256(given) != wanted.sha256:
            self.notes.append(
                f"{given} is not the `{wanted.key}` that was measured, so the result may differ."
            )
        return given


def _words(command: Command, shared: Mapping[str, str]) -> list[str]:
    own = (
        f"{name}={value}" for name, value in command.env.items() if value is not None and name not in shared
    )
    return [*own, *command.words]


def _paths(command: Command) -> list[str]:
    values = [*(word.rpartition("=")[2] for word in command.words), *filter(None, command.env.values())]
    parts = (part for value in values if "://" not in value for part in value.split(os.pathsep))
    return [part for part in parts if part.startswith(("/", "./", "../"))]


def _workload(levels: Sequence[Mapping[str, object]]) -> dict[str, object]:
    swept = {key: [level[key] for level in levels] for key in _OF_A_LEVEL if key in levels[0]}
    return {**levels[0], **swept, "draw": None}


def _filled(table: Mapping[str, object]) -> dict[str, object]:
    return {key.replace("_", "-"): value for key, value in table.items() if value not in (None, [], {})}
