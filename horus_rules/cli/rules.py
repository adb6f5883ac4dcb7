"""`horus-rules rules`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from horus_rules import api
from horus_rules.cli import options
from horus_rules.cli.common import FAILED, Format, OutputFormat, print_json, reporting_errors
from horus_rules.cli.rules_fmt import fmt
from horus_rules.cli.rules_test import test
from horus_rules.ingest.inputs import list_rule_files
from horus_rules.packs import find_packs
from horus_rules.render.terminal import console, inert
from horus_rules.resources import RULES
from horus_rules.settings import Settings

if TYPE_CHECKING:
    from horus_rules.lang.program import Program
    from horus_rules.lang.source import Problem

app = typer.Typer(help="List, explain, write and check rules.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_(
    output: OutputFormat = Format.TEXT,
    rules: options.Rules = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    config: options.Config = None,
) -> None:
    """List the built-in rules, and those of your packs and files."""
    from horus_rules.authoring.catalogue import list_rules
    from horus_rules.render.rules import print_list

    with reporting_errors():
        settings = options.settings_from(config).overridden(select or (), ignore or (), ())
        listed = list_rules(_program(rules, settings), settings)
    if output is Format.JSON:
        print_json([rule.model_dump() for rule in listed])
    else:
        print_list(listed, console())


@app.command()
def explain(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    source: Annotated[bool, typer.Option("--source", help="Also print its text.")] = False,
    output: OutputFormat = Format.TEXT,
    rules: options.Rules = None,
    assignments: options.Assignments = None,
    config: options.Config = None,
) -> None:
    """Describe a rule, metric, kind of evidence, definition, function or node type."""
    from horus_rules.authoring.explain import explain
    from horus_rules.render.rules import print_descriptions

    with reporting_errors():
        settings = options.settings_from(config).overridden((), (), assignments or ())
        found = explain(_program(rules, settings), name)
    for each in found:
        if not source and each.kind != "definition":  # a definition's text is most of what there is to say
            each.source = None
    if output is Format.JSON:
        print_json(found[0].model_dump() | {"also": [each.model_dump() for each in found[1:]]})
    else:
        print_descriptions(found, console())


@app.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    area: Annotated[
        str | None, typer.Option("--area", metavar="AREA", help="Such as kernels, host or scheduling.")
    ] = None,
    subject: Annotated[
        str, typer.Option("--for", metavar="devices|hosts|servers", help="What the rule judges.")
    ] = "devices",
    place: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            readable=False,
            help="A .horus file, or the folder for NAME.horus.",
        ),
    ] = Path(),
) -> None:
    """Write a working rule with its tests, to change into yours."""
    from horus_rules.authoring.new import new_rule, write_rule

    with reporting_errors():
        path = inert(shlex.quote(str(write_rule(name, new_rule(name, subject, area), place))))
    print(f"Wrote {path}. Change it, then:")
    for command in (f"rules test {path}", f"rules lint {path}", f"check INPUT --rules {path}"):
        print(f"  horus-rules {command}")


app.command()(test)


@app.command()
def lint(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            readable=False,
            help="Rule files or folders. By default the built-in rules and your packs.",
        ),
    ] = None,
    engine_source: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="An engine's package, wheel or checkout, to check flags and patches with. May be repeated.",
        ),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    output: OutputFormat = Format.TEXT,
    config: options.Config = None,
) -> None:
    """Find the mistakes in rule files. Exits 1 if there is an error."""
    from horus_rules.authoring.lint import lint
    from horus_rules.render.rules import print_linted

    with reporting_errors():
        packs = find_packs(options.settings_from(config))
        files = list_rule_files(paths or [RULES, *packs.values()])
        linted = lint(files, list_rule_files(packs.values()), packs, engine_source or ())
    if output is Format.JSON:
        found = {"error": linted.errors, "warning": linted.warnings}
        print_json([_located(each, severity) for severity, problems in found.items() for each in problems])
    else:
        print_linted(linted, console())
    if linted.errors or (strict and linted.warnings):
        raise typer.Exit(FAILED)


app.command()(fmt)


def _program(rules: list[Path] | None, settings: Settings) -> "Program":
    from horus_rules.diagnose.pipeline import load_program

    return load_program(api.rule_files(rules or (), settings), settings)


def _located(problem: "Problem", severity: str) -> dict[str, object]:
    place = problem.place
    where = {"file": place.source.name, "line": place.line, "column": place.column, "text": place.text}
    return {"severity": severity, "message": problem.message, **where}
