"""`horus-rules bundle`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from horus_rules.cli.common import BAD_INPUT, FAILED, Format, OutputFormat, print_json, reporting_errors
from horus_rules.cli.verify import listening
from horus_rules.errors import HorusError
from horus_rules.lab.verify import PILOT_NAME
from horus_rules.render.terminal import console, inert

_TAKES = {
    "--check": {"--format"},
    "--reproduce": {"-o", "--dry-run", "--replace", "--source", "--run-code"},
    "writing a bundle": {"a pilot file", "-o", "--with-prompts"},
}


def bundle(
    pilot: Annotated[
        Path | None, typer.Argument(metavar="[PILOT]", readable=False, help=f"By default {PILOT_NAME}.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", readable=False, help="A new folder.")
    ] = None,
    with_prompts: Annotated[
        bool, typer.Option("--with-prompts", help="Also prompts, questions, whole logs and traces.")
    ] = False,
    check: Annotated[
        Path | None,
        typer.Option(
            metavar="BUNDLE", readable=False, help="Check its sums, and redo its verdicts from raw data."
        ),
    ] = None,
    shown_as: OutputFormat = Format.TEXT,
    reproduce: Annotated[
        Path | None,
        typer.Option(
            metavar="BUNDLE", readable=False, help="Test its final command against its baseline, here."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what that would run, and needs.")
    ] = False,
    replace: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="In its commands and paths, for this machine. May be repeated."),
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", readable=False, help="The engine's package, for its patches."),
    ] = None,
    run_code: Annotated[
        bool, typer.Option("--run-code", help="Allow code that a language model wrote.")
    ] = False,
) -> None:
    """Write the result and all its evidence into a folder; or check, or reproduce, such a bundle."""
    task = "--check" if check else "--reproduce" if reproduce else "writing a bundle"
    given = {"a pilot file": pilot, "-o": output, "--with-prompts": with_prompts, "--reproduce": reproduce}
    given |= {"--dry-run": dry_run, "--replace": bool(replace), "--source": source, "--run-code": run_code}
    given |= {"--format": shown_as is Format.JSON}
    with reporting_errors():
        if stray := [name for name, value in given.items() if value and name not in {task, *_TAKES[task]}]:
            raise HorusError(f"{stray[0]} does not go with {task}. See `horus-rules bundle --help`.")
        if check:
            _check(check, shown_as)
        elif reproduce:
            _reproduce(reproduce, output, _replacements(replace or []), source, run_code, dry_run)
        else:
            _write(pilot or Path(PILOT_NAME), output, with_prompts)


def _write(pilot: Path, output: Path | None, with_prompts: bool) -> None:
    from horus_rules import deliver
    from horus_rules.deliver.contents import HTML
    from horus_rules.deliver.reading import read_manifest
    from horus_rules.deliver.sums import SUMS, sha256

    folder = deliver.write_bundle(pilot, output, with_prompts)
    lines = [f"Wrote {folder}, {'with' if with_prompts else 'without'} prompts. Open {folder / HTML}"]
    manifest = read_manifest(folder)
    lines += (f"warning: {text}" for text in (*manifest.doubts, *manifest.cautions))
    lines.append(f"SHA-256 of {SUMS}: {sha256(folder / SUMS)}")
    lines.append(f"Whoever gets it can run: horus-rules bundle --check {shlex.quote(folder.name or '.')}")
    print("\n".join(map(inert, lines)))


def _check(folder: Path, shown_as: Format) -> None:
    from horus_rules import deliver
    from horus_rules.deliver.terminal import checked_blocks
    from horus_rules.render.layout import print_blocks

    checked = deliver.check_bundle(folder)
    if shown_as is Format.JSON:
        print_json({"schema": 1, "holds": not checked.problems, **checked.model_dump(mode="json")})
    else:
        print_blocks(checked_blocks(checked), console())
    if checked.problems:
        raise typer.Exit(FAILED)


def _reproduce(
    folder: Path,
    output: Path | None,
    replace: dict[str, str],
    source: Path | None,
    run_code: bool,
    dry_run: bool,
) -> None:
    from horus_rules import deliver
    from horus_rules.deliver.terminal import comparison_blocks, reproduction_blocks
    from horus_rules.render.experiments.verdict import verdict_blocks
    from horus_rules.render.layout import print_blocks

    plan = deliver.plan_reproduction(folder, output, replace, source, run_code)
    print_blocks(reproduction_blocks(plan), console())
    if plan.needs:
        raise typer.Exit(BAD_INPUT)
    if dry_run:
        return
    with listening() as listener:
        entry = deliver.reproduce(plan, listener)
    print_blocks([*verdict_blocks(entry), *comparison_blocks(plan.recipe.bundle.final, entry)], console())
    if entry.verdict.result != "kept":
        raise typer.Exit(FAILED)


def _replacements(texts: list[str]) -> dict[str, str]:
    parts = [text.partition("=") for text in texts]
    if wrong := [old + equals + new for old, equals, new in parts if not (old and equals)]:
        raise HorusError(f"--replace takes OLD=NEW, as in /opt/old/vllm=vllm, and not `{wrong[0]}`.")
    return {old: new for old, _, new in parts}
