"""What an experiment is, and what a dry run says of it."""

from collections.abc import Iterator, Sequence

from horus_rules.engines.controls import CONTROLS
from horus_rules.engines.flags import spell
from horus_rules.lab.verify.preview import Cost, Preview
from horus_rules.lab.verify.records import ARMS, Design, Limits
from horus_rules.render.layout import Block, Code, Heading, Labelled, Row
from horus_rules.units import counted, format_duration, format_wait

_KINDS = {"team": "the team's own", "engine": "the engine's recipe", "vendor": "the vendor's recipe"}
_SWITCH = {"true": True, "false": False}


def preview_blocks(preview: Preview) -> Iterator[Block]:
    design, made = preview.design, counted(preview.runs_made, "run")
    rows = [
        *design_rows(design),
        ("Predicted", predicted(design)),
        ("KV cache", _pinning(design)),
        ("Order", _order(preview)),
        ("Resumes", f"experiment {preview.resumes}, with {made} made" if preview.resumes else ""),
        ("Cost", _cost(preview.least, preview.most)),
    ]
    yield Heading("Plan", design.name)
    yield Labelled([(label, text) for label, text in rows if text])
    for arm in ARMS:
        yield Heading(arm.capitalize())
        yield Code(preview.commands[arm])


def design_rows(design: Design) -> Iterator[Row]:
    name, kind, source = (design.baseline.get(key) for key in ("name", "kind", "source"))
    changes = [_change(flag, value) for flag, value in design.changes.items()]
    yield "Baseline", f"{name} ({', '.join(filter(None, [_KINDS.get(kind or ''), source]))})"
    yield "Change", ", ".join([*["another command"] * (not design.is_same_program), *changes])
    yield "Workload", _workload(design)
    yield "Targets", _targets(design.targets)


def predicted(design: Design) -> str:
    claim = design.claim
    return (
        f"x{claim.ceiling:.2f} at most, by `{claim.rule}` ({claim.basis})" if claim and claim.ceiling else ""
    )


def _change(flag: str, value: str | None) -> str:
    return f"without {spell(flag, None)}" if value is None else spell(flag, _SWITCH.get(value, value))


def _workload(design: Design) -> str:
    keys = dict.fromkeys(key for level in design.workloads for key in level)
    values = {key: dict.fromkeys(str(level.get(key)) for level in design.workloads) for key in keys}
    given = [f"{key.replace('_', ' ')} {'/'.join(each)}" for key, each in values.items()]
    return ", ".join([*["synthetic"] * ("file" not in keys), *given])


def _targets(targets: Limits) -> str:
    limits = [f"{format_duration(targets.ttft_ns)} to the first token"] if targets.ttft_ns else []
    limits += [f"{targets.user_speed:g} tokens/s for a user"] if targets.user_speed else []
    return f"{', '.join(limits)}, at p{targets.percentile:g}" if limits else "none set"


def _pinning(design: Design) -> str:
    flag = spell(CONTROLS[design.engine].pinning[0], None)
    size = "each arm's own size" if design.own_cache else "the smaller of the arms' sizes"
    how = (
        "fixed by the commands"
        if len(design.pinned_by_user) == len(ARMS)
        else f"pinned to {size} with {flag}"
    )
    return f"{how}, and read back from every server" + ". Its size is part of the change" * design.own_cache


def _order(preview: Preview) -> str:
    if not (order := " ".join("AB"[ARMS.index(s.arm)] for s in preview.starts if s.kind == "timed")):
        return ""
    swapped = "; side by side, on swapped GPUs in each pair" * preview.design.side_by_side
    looks = (
        f"It can be decided after {_or(preview.looks)} pairs."
        if preview.looks
        else "Too few pairs to decide."
    )
    return f"{order} (A is the control{swapped}). {looks}"


def _cost(least: Cost, most: Cost) -> str:
    if not most.runs:
        return "none: there is nothing left to run within the budget"
    runs = f"{_span(str(least.runs), str(most.runs))} starts"
    if least.seconds is None or most.seconds is None:
        return f"{runs}. Their time is unknown without a capture as the evidence, or a first run"
    wait = _span(format_wait(least.seconds), format_wait(most.seconds))
    hours = _span(f"{least.gpu_hours:.2g}", f"{most.gpu_hours:.2g}")
    return f"{runs}: an estimated {wait} and {hours} GPU hours, and the quality gate's time in three of them"


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _or(numbers: Sequence[int]) -> str:
    *others, last = map(str, numbers)
    return f"{', '.join(others)} or {last}" if others else last
