"""The tools schema, explain, search_runbooks and test_rule. Their docstrings are what the agent reads."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from horus_rules import api
from horus_rules.errors import HorusError
from horus_rules.ingest.inputs import list_rule_files
from horus_rules.mcp.arguments import Page, Rules, path_of, rule_path
from horus_rules.mcp.desk import Desk
from horus_rules.mcp.text import page_reply, printed, reply
from horus_rules.render.terminal import inert


def schema(
    desk: Desk,
    topic: Annotated[
        str | None,
        Field(
            description="A collection such as `kernels`; a list: `functions`, `metrics`, `definitions`, "
            "`figure_names`, `rules`; or a manual: `language`, `tests`, `template` (a rule to start from)."
        ),
    ] = None,
    containing: Annotated[
        str | None, Field(description="Only entries with this text. With no topic, looks in all of them.")
    ] = None,
    rules: Rules = (),
    page: Page = 1,
) -> str:
    """Look up what a query or a rule can name.

    With no arguments: the language in brief, with examples, and the collections. Read that before a query.
    """
    from horus_rules.agents.topics import look_up

    return page_reply(look_up(desk.program(rules), topic, containing), page, "`containing` narrows a list.")


def explain(
    desk: Desk,
    name: Annotated[str, Field(description="Such as `launch_bound`, `decode_step_time` or `covered`.")],
    source: Annotated[bool, Field(description="Also its text in the rule language.")] = False,
    rules: Rules = (),
    page: Page = 1,
) -> str:
    """Describe a rule, metric, function, definition or kind of evidence, with no run.

    For a rule: what it detects, why that costs throughput, when it is wrong, its thresholds and its remedies.
    """
    from horus_rules.authoring import explain
    from horus_rules.render.rules import print_descriptions

    found = explain.explain(desk.program(rules), name)
    for each in found:
        each.source = each.source if source or each.kind == "definition" else None
    return page_reply(printed(lambda console: print_descriptions(found, console)), page)


def search_runbooks(
    desk: Desk,
    query: Annotated[str, Field(description="A question, a symptom or a flag, in plain words.")],
    limit: Annotated[int, Field(ge=1, le=10, description="The most passages.")] = 5,
) -> str:
    """Search the rules' docs and our guides, and give the best passages first.

    The guides are on estimating, flat profiles, bulk calls, allocations, tails and measuring. Use this for a
    symptom that no finding explains, or before planning a change.
    """
    from horus_rules.agents import runbooks

    found = runbooks.search_runbooks(query, desk.program(), limit)
    text = "\n\n".join(f"## {each.title}\nFrom {each.source}\n{each.text}" for each in found)
    return reply(
        text or "No passage has those words. Try others, such as a symptom or a flag.",
        "Use more exact words.",
    )


def test_rule(
    desk: Desk,
    text: Annotated[
        str | None, Field(description="A rule file's text, with its tests. It is not kept.")
    ] = None,
    path: Annotated[str | None, Field(description="Or a .horus file, or a folder of them.")] = None,
    inputs: Annotated[
        tuple[str, ...], Field(description="A run's files, to show each rule's answer there too.")
    ] = (),
) -> str:
    """Check a rule for mistakes, and run the tests in its file. A failed test shows each value in the rule.

    `schema` has a `template` to start from, and the manuals `language` and `tests`. Rules run no code.
    """
    from horus_rules.agents.new_rules import scratch_rule, without_folder

    if path is not None and text is None:
        return reply(_trial(desk, rule_path(path), inputs), "Test one file at a time.")
    if text is None or path is not None:
        raise HorusError("Give the rule's `text` or its `path`, and not both.")
    with scratch_rule("rule", text) as file:
        said = without_folder(_trial(desk, file, inputs), file)
    return reply(said, "Mend the first mistakes, and test it again.")


def _trial(desk: Desk, path: Path, inputs: tuple[str, ...]) -> str:
    from horus_rules.agents.new_rules import lint_beside_packs
    from horus_rules.authoring.testing import run_tests
    from horus_rules.render.rule_tests import print_results
    from horus_rules.render.rules import print_linted

    linted = lint_beside_packs(files := list_rule_files([path]), desk.settings)
    problems = printed(lambda console: print_linted(linted, console))
    if linted.errors:
        raise HorusError(problems)
    results = run_tests(files, settings=desk.settings)
    tested = printed(lambda console: print_results(results, console, verbose=False))
    return "\n\n".join(
        [tested.replace(" --verbose shows each.", ""), problems, *_answers(desk, files, inputs)]
    )


def _answers(desk: Desk, files: list[Path], inputs: tuple[str, ...]) -> Iterator[str]:
    if not inputs:
        return
    options = desk.options("auto", [*map(str, files)], (), None, None, None)
    own = {file.resolve() for file in files}
    with api.open_run(*map(path_of, inputs), **options | {"progress": desk.progress}) as run:
        for rule in run.analysis.program.rules.values():
            if Path(rule.place.source.name).resolve() in own:
                why = run.why(rule.name)
                yield inert(
                    " ".join([f"On the run, {rule.name} answers {why.answer}:", why.message, *why.remarks])
                )
