"""Turns a candidate into an experiment, so that every mistake shows before a server starts."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from horus_rules.diagnose.report import Report
from horus_rules.engines.controls import CONTROLS
from horus_rules.engines.serving import Engine, recognise
from horus_rules.engines.serving.arguments import without
from horus_rules.errors import HorusError, InputError
from horus_rules.lab.statistics import Arm
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.claims import claimed
from horus_rules.lab.verify.command import SET_FOR_EACH_START, Command, flags_in, setting_named
from horus_rules.lab.verify.pilot import Candidate
from horus_rules.lab.verify.records import ARMS, Claim, Design, Limits
from horus_rules.masking import Masker


@dataclass(frozen=True)
class Experiment:
    bench: Bench
    request: Candidate
    commands: dict[Arm, Command]  # with their secrets
    design: Design

    @property
    def key(self) -> str:
        """The same for what may share runs. The budget and the proofs asked for can change on the way."""
        parts = {"engine", "commands", "own_cache", "workloads", "targets", "metric", "margin"}
        fixed = self.design.model_dump(mode="json", include=parts)
        fixed["workloads"] = [each | {"file": self.bench.workload_digest} for each in fixed["workloads"]]
        fixed["claim"] = self.design.claim and self.design.claim.model_dump(include={"rule", "watch"})
        fixed |= {"campaign": self.design.campaign} if self.design.campaign else {}
        return hashlib.sha256(json.dumps(fixed, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def masker(self) -> Masker:
        return _masker(self.commands)

    def request_as_stored(self) -> dict[str, Any]:
        given = self.request.model_dump(mode="json", exclude_defaults=True)
        return {
            k: self.masker.command(v) if isinstance(v, list) else self.masker.text(v)
            for k, v in given.items()
        }


def design_experiments(
    bench: Bench, given: Sequence[Candidate], check: Callable[[], Report]
) -> list[Experiment]:
    """For the candidates given, else the pilot file's, else the first finding. `check` reads its evidence."""
    pilot, check = bench.pilot, cache(check)
    experiments: dict[str, Experiment] = {}
    for at, request in enumerate(given or pilot.candidate or [Candidate()]):
        is_for_a_finding = request.finding or not request.is_own
        if is_for_a_finding and not pilot.evidence:
            cause = "it names no `evidence`, so it has no findings"
            raise InputError(pilot.file, cause, "Add a capture as `evidence`, or give a --change.")
        report = check() if is_for_a_finding else None
        try:
            experiment = design_experiment(bench, request, report)
        except HorusError as error:
            if given or not pilot.candidate:
                raise
            raise pilot.mistake(("candidate", at), str(error)) from None
        experiments.setdefault(experiment.key, experiment)
    return list(experiments.values())


def design_experiment(bench: Bench, request: Candidate, report: Report | None) -> Experiment:
    """`report` is of the pilot's evidence, for a candidate that names a finding."""
    claim, edit = claimed(request, report, bench) if report else (None, request)
    if not (experiment := experiment_on(bench, _candidate(bench, edit), request, claim)):
        raise HorusError(f"`{edit}` leaves the server's command as it is, so there is nothing to test.")
    return experiment


def experiment_on(
    bench: Bench, candidate: Command, request: Candidate, claim: Claim | None, **more: object
) -> Experiment | None:
    """None if the candidate is the bench's control. `more` has further fields of the design."""
    pilot, engine, control = bench.pilot, bench.engine, bench.control
    commands: dict[Arm, Command] = {"control": control, "candidate": candidate}
    changes = _changes(control, candidate, engine)
    is_same_program = _program(control, engine) == _program(candidate, engine)
    if is_same_program and not changes:
        return None
    named = request.model_copy(update={"finding": claim.rule, "remedy": claim.remedy}) if claim else request

    controls, masker = CONTROLS[engine.name], _masker(commands)
    if clashing := changes.keys() & controls.unpinnable:
        raise HorusError(f"`{clashing.pop()}` cannot be tested, since pinning the KV cache turns it off.")
    own_cache = request.cache == "own" or (
        request.cache == "auto" and any(map(controls.sizing.fullmatch, changes))
    )
    pinned = [arm for arm in ARMS if commands[arm].settings(engine).keys() & controls.pinning]
    design = Design.model_validate(
        {
            "name": masker.text(str(named)),
            "engine": engine.name,
            "baseline": masker.document(pilot.baseline.model_dump()),
            "commands": {arm: command.masked(masker) for arm, command in commands.items()},
            "changes": masker.document(changes),
            "is_same_program": is_same_program,
            "log": request.log,
            "own_cache": own_cache,
            "pinned_by_user": pinned if own_cache or len(pinned) == len(ARMS) else [],
            "side_by_side": bool(pilot.server.second_gpus),
            "workloads": [plan.workload.as_table() for plan in bench.plans],
            "targets": Limits(ttft_ns=pilot.targets.ttft, **pilot.targets.model_dump(exclude={"ttft"})),
            "metric": pilot.decision.metric,
            "margin": pilot.decision.margin,
            "ignore_flags": pilot.server.ignore_flags,
            "claim": claim,
            "seed": pilot.workload.seed,
            "workload_digest": bench.workload_digest,
        }
        | more
    )
    return Experiment(bench, request, commands, design)


def _candidate(bench: Bench, edit: Candidate) -> Command:
    engine, base = bench.engine, bench.control
    if edit.command:
        base = Command.of(edit.command, bench.pilot.server.env).unplaced(engine)
        bench.require_runnable(base)
        if recognise(base.words) not in (None, engine):
            raise HorusError(
                "The candidate's command runs another engine. Both arms must run one: see `compare`."
            )
    if (flags := flags_in(edit.change)) and not flags[0].startswith("-"):
        raise HorusError(
            f'`{flags[0]}` is neither a flag nor NAME=VALUE. Write a change as in "--max-num-seqs 64".'
        )
    removed = [setting_named(word, engine) for word in edit.without]
    given = [*base.settings(engine), *os.environ]
    for word, name in zip(edit.without, removed, strict=True):
        if not any(each == name or each.startswith(f"{name}.") for each in given):
            raise HorusError(f"`{word}` is not in the server's command, so it cannot be left out.")
    changed = base.changed(engine, edit.change, removed)
    if ours := changed.settings(engine).keys() & SET_FOR_EACH_START:
        raise HorusError(f"`{ours.pop()}` is set for each start, so it cannot be the change.")
    return changed


def _changes(control: Command, candidate: Command, engine: Engine) -> dict[str, str | None]:
    before, after = control.settings(engine), candidate.settings(engine)
    taken_away = {name for name, value in candidate.env.items() if value is None}
    inherited: dict[str, str | None] = dict.fromkeys(sorted(taken_away - control.env.keys()))
    return inherited | {
        name: after.get(name) for name in sorted({*before, *after}) if before.get(name) != after.get(name)
    }


def _program(command: Command, engine: Engine) -> list[str]:
    """All but its flags."""
    groups = {name.partition(".")[0] for name in engine.requested(command.words)}
    return without(command.words, groups, engine.aliases)


def _masker(commands: dict[Arm, Command]) -> Masker:
    return Masker(secret for each in commands.values() for secret in each.masker.literals)
