"""Whether the change took effect, by what the servers show, and whether it worked as the finding said."""

from horus_rules.lab.verify.flags import differences, plain, settings_of
from horus_rules.lab.verify.records import ARMS, Design, Kind, Run, finished
from horus_rules.lab.verify.verdict import Effect, Mechanism

_LEAST_MOVE = 0.01


def effect_of(design: Design, runs: list[Run]) -> Effect | None:
    """None until each arm has started once."""
    # What was timed counts, since a pin can undo a change.
    kind: Kind | None = "timed" if all(finished(runs, "timed", arm) for arm in ARMS) else None
    firsts = [next((run for run in finished(runs, kind, arm) if run.served), None) for arm in ARMS]
    if not (firsts[0] and firsts[1]):
        return None
    control, candidate = firsts[0], firsts[1]
    proofs = [_of_setting(name, asked, control, candidate) for name, asked in design.changes.items()]
    if not design.is_same_program:
        proofs.append(_of_program(control, candidate))
    moved = differences(settings_of(control, design, runs), settings_of(candidate, design, runs))
    also = {name: values for name, values in moved.items() if name not in design.changes}
    answers = [shown for shown, _ in proofs]
    if also:  # It shows in other flags. With only two starts, those may be mere names of a start.
        answers.append(True if len(finished(runs)) > 2 else None)
    shown = True if any(answers) else None if None in answers else False
    if logged := _of_log(design, runs):
        shown, proofs = logged[0], [*proofs, logged]
    return Effect(shown=shown, proofs=[text for _, text in proofs], also_changed=also)


def _of_setting(name: str, asked: str | None, control: Run, candidate: Run) -> tuple[bool | None, str]:
    assert control.served and candidate.served
    before, after = control.served.effective.get(name), candidate.served.effective.get(name)
    if before is None and after is None:
        return None, f"the server does not show `{name}`"
    if plain(before) == plain(after):
        return False, f"`{name}` is {after} in both"
    rewritten = f", though {asked} was asked for" * (asked is not None and plain(asked) != plain(after))
    return True, f"`{name}` went from {before or 'unset'} to {after or 'unset'}{rewritten}"


def _of_program(control: Run, candidate: Run) -> tuple[bool | None, str]:
    assert control.served and candidate.served
    for name in ("version", "model"):
        if (before := getattr(control.served, name)) != (after := getattr(candidate.served, name)):
            return True, f"the {name} went from {before} to {after}"
    return None, "the server shows the same version and model under both commands"


def _of_log(design: Design, runs: list[Run]) -> tuple[bool, str] | None:
    """Only after a load, since the line may come with the first request."""
    control, candidate = ([run.logged for run in finished(runs, "timed", arm)] for arm in ARMS)
    if not (design.log and control and candidate):
        return None
    if any(control):
        return False, f"the control's log has `{design.log}` too"
    if not all(candidate):
        return False, f"the candidate's log lacks `{design.log}`"
    return True, f"only the candidate's log has `{design.log}`"


def mechanism_of(design: Design, runs: list[Run], noise: float | None) -> Mechanism | None:
    """None until the candidate has been profiled."""
    watched = {run.arm: run.watched for run in finished(runs, "profiled") if run.watched}
    if not (design.claim and design.claim.watch and "candidate" in watched):
        return None
    watch, after, moved = design.claim.watch, watched["candidate"].value, None
    before = watched["control"].value if "control" in watched else design.claim.before
    if before is not None and after is not None:
        progress = after - before if watch.direction == "rises" else before - after
        moved = (
            True if progress > abs(before) * max(noise or 0, _LEAST_MOVE) else None if progress > 0 else False
        )
    return Mechanism(
        metric=watch.metric,
        direction=watch.direction,
        unit=watched["candidate"].unit,
        control=before,
        candidate=after,
        moved=moved,
    )
