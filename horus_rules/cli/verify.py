"""`horus-rules init` and `horus-rules verify`."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from horus_rules.cli.common import FAILED, Format, OutputFormat, print_json, reporting_errors, say
from horus_rules.cli.progress import progress_bar
from horus_rules.errors import HorusError
from horus_rules.lab.verify import PILOT_NAME
from horus_rules.render.terminal import console, inert

if TYPE_CHECKING:
    from horus_rules.experiments import Candidate, Entry, Listener, Live, Run
    from horus_rules.render.layout import Block

RayAddress = Annotated[
    str | None,
    typer.Option("--ray", metavar="ADDRESS", help="Spread the candidates over this Ray cluster's nodes."),
]
NodeNames = Annotated[
    list[str] | None,
    typer.Option("--node", metavar="NAME", help="With --ray, use this node. May be repeated."),
]


def init(
    evidence: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[CAPTURE]", readable=False, help="Or one run's traces and logs, with --command."
        ),
    ] = None,
    command: Annotated[
        str | None, typer.Option(metavar="'vllm serve ...'", help="The server's, if the evidence lacks it.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A new file.")] = Path(
        PILOT_NAME
    ),
) -> None:
    """Write a pilot file for `verify`: the server's command, its workload, targets and a budget."""
    from horus_rules import experiments

    with reporting_errors():
        words = _candidate(command=command).command
        path = experiments.init(*evidence or (), command=words, output=output)
    named = f" {shlex.quote(str(path))}" * (path != Path(PILOT_NAME))
    print(inert(f"Wrote {path}. Name its baseline and set its targets."))
    print(inert(f"Next: horus-rules verify{named} --dry-run"))


def verify(
    pilot: Annotated[Path, typer.Argument(metavar="[PILOT]", readable=False, help="The pilot file.")] = Path(
        PILOT_NAME
    ),
    finding: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Test this finding's remedy. May be repeated.")
    ] = None,
    remedy: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which one. By default its first.")
    ] = None,
    change: Annotated[
        list[str] | None, typer.Option(metavar="'--flag 1 NAME=2'", help="Flags and variables to set.")
    ] = None,
    without: Annotated[list[str] | None, typer.Option(metavar="FLAG", help="One to take away.")] = None,
    command: Annotated[
        str | None, typer.Option(metavar="'vllm serve ...'", help="Another whole command.")
    ] = None,
    log: Annotated[
        str | None, typer.Option(metavar="REGEX", help="A line that only the candidate's log should have.")
    ] = None,
    cache: Annotated[
        str | None, typer.Option(metavar="auto|equal|own", help="`own` if the KV cache's size is the change.")
    ] = None,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="What to call it in the notebook.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the arms, commands and cost.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Start anew, though the notebook has it.")] = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="Queue it in a process that outlives this one.")
    ] = False,
    fail_unless_kept: Annotated[
        bool, typer.Option("--fail-unless-kept", help="Exit 1 if a candidate is not kept.")
    ] = False,
    ray: RayAddress = None,
    node: NodeNames = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Test a finding's remedy, or any change, on fresh servers beside controls: faster, and no worse?"""
    from horus_rules import experiments
    from horus_rules.render.experiments.notebook import queued_blocks
    from horus_rules.render.experiments.plan import preview_blocks
    from horus_rules.render.experiments.verdict import verdict_blocks

    with reporting_errors():
        edit = {"remedy": remedy, "command": command, "log": log, "cache": cache, "name": name}
        edit |= {"change": " ".join(change or ()), "without": " ".join(without or ())}
        if len(finding or ()) > 1 and any(edit.values()):
            raise HorusError(
                "With several findings, give no change. List each as a [[candidate]] in the pilot file."
            )
        if fail_unless_kept and (detach or dry_run):
            raise HorusError(
                "--fail-unless-kept needs a result, so it goes with neither --detach nor --dry-run."
            )
        if (ray is not None or node) and detach:
            raise HorusError("The queue runs on this machine alone. With --ray, use `nohup` for --detach.")
        rules: list[Any] = finding or [None] * any(edit.values())
        candidates = [_candidate(finding=rule, **edit) for rule in rules]
        if dry_run:
            _show(
                output,
                "plans",
                experiments.plan(pilot, *candidates, again=again, ray=ray),
                preview_blocks,
            )
        elif detach:
            _show(
                output,
                "experiments",
                experiments.enqueue(pilot, *candidates, again=again),
                queued_blocks,
            )
        else:
            with listening() as listener:
                entries = experiments.verify(
                    pilot, *candidates, again=again, listener=listener, ray=ray, nodes=node or ()
                )
            _show(output, "experiments", entries, verdict_blocks)
            if fail_unless_kept and any(entry.verdict.result != "kept" for entry in entries):
                raise typer.Exit(FAILED)


def _show(output: Format, key: str, results: list[Any], blocks: Callable[[Any], Iterable["Block"]]) -> None:
    from horus_rules.render.layout import print_blocks

    if output is Format.JSON:
        print_json({"schema": 1, key: [result.model_dump(mode="json") for result in results]})
    else:
        print_blocks((block for result in results for block in blocks(result)), console())


@contextmanager
def listening(with_bar: bool = True) -> Iterator["Listener"]:
    """A bar on a terminal. Elsewhere a line as each run begins, since the whole may take hours."""
    from horus_rules.experiments import Interrupted, Listener
    from horus_rules.render.experiments.notebook import progress, run_line

    begun: set[tuple[int, int]] = set()

    def on_live(live: "Live") -> None:
        if bar:
            bar(progress(live), live.runs_made / max(live.runs_made + live.runs_left, 1))
            return
        for each in live.each:
            if each.experiment and (each.experiment, each.run) not in begun:
                begun.add((each.experiment, each.run))
                say(f"Experiment {each.experiment}, {progress(each)}")

    def on_run(entry: "Entry", run: "Run") -> None:
        say(f"Experiment {entry.id}. " * bool(run.machine.node) + run_line(run))

    try:
        with progress_bar() if with_bar else nullcontext() as bar:
            yield Listener(on_live, on_run, say)
    except Interrupted as interruption:
        say("Interrupted. The finished runs are in the notebook, and the same command goes on from them.")
        raise typer.Exit(128 + interruption.signal_number) from None


def _candidate(**options: str | None) -> "Candidate":
    from pydantic import ValidationError

    from horus_rules.experiments import Candidate

    try:
        return Candidate.model_validate({name: value for name, value in options.items() if value})
    except ValidationError as error:
        first = error.errors()[0]
        option = f"--{first['loc'][0]}: " if first["loc"] else ""
        raise HorusError(f"{option}{first['msg'].removeprefix('Value error, ')}.") from None
