"""The tools that read a run: check, query, diff and source_why. Their docstrings are what the agent reads."""

from typing import Annotated

from pydantic import Field

from horus_rules import api
from horus_rules.errors import HorusError
from horus_rules.mcp.arguments import Baseline, EngineSource, Gpu, Inputs, Page, Rules, Start, Window, path_of
from horus_rules.mcp.desk import Desk
from horus_rules.mcp.report import Section, report_blocks, rule_blocks
from horus_rules.mcp.text import json_reply, more_by, page_reply, plain
from horus_rules.render.terminal import inert

_MOST_SITES = 8
_MORE = "More: `rule` gives one rule's evidence, remedies and working, and `section` one part in full."


def check(
    desk: Desk,
    inputs: Inputs,
    rule: Annotated[
        str | None, Field(description="One rule in full, whether or not it fired, with each value in it.")
    ] = None,
    section: Annotated[Section | None, Field(description="One part of the report in full.")] = None,
    window: Window = "auto",
    rules: Rules = (),
    baseline: Baseline = (),
    gpu: Gpu = None,
    engine_source: EngineSource = None,
    run: Start = None,
    page: Page = 1,
) -> str:
    """Diagnose one vLLM or SGLang run. Start here.

    Gives its speed, where the time went, ranked findings with bounds and remedies, what is not a lever, and
    what evidence is missing. The first reply is a summary: ask again with `rule` or `section` for more.
    """
    if rule and section:
        raise HorusError("Give `rule` or `section`, not both.")
    paths, options = [*map(path_of, inputs)], desk.options(window, rules, baseline, gpu, engine_source, run)
    if rule:
        (program := desk.program(rules)).rule(rule)
    notebook = api.nearby_notebook(paths) or (desk.permit.written_notebook if desk.permit else None)
    report = api.check(*paths, **options | api.Options(notebook=notebook, progress=desk.progress))
    if not rule:
        text = more_by("section", plain(report_blocks(report, section))) + f"\n\n{_MORE}" * (not section)
        return page_reply(text, page, "`rule` gives one rule alone.")
    with desk.loaded(paths, options, program) as loaded:
        why = loaded.why(rule)
    return page_reply(plain(rule_blocks(report, why)), page)


def query(
    desk: Desk,
    inputs: Inputs,
    expression: Annotated[str, Field(description="An expression of the rule language, or a metric's name.")],
    limit: Annotated[int, Field(ge=1, le=1_000, description="The most elements of a collection.")] = 10,
    offset: Annotated[int, Field(ge=0, le=2**53, description="How many to skip first.")] = 0,
    window: Window = "auto",
    rules: Rules = (),
    baseline: Baseline = (),
    gpu: Gpu = None,
    engine_source: EngineSource = None,
    run: Start = None,
) -> str:
    """Evaluate an expression on a run's graph of kernels, steps, gaps, samples and flags.

    The language is Python's comprehensions with units; call `schema` for names and more examples:
      covered(k for k in kernels if k.family == "attention") / run.window
      top(3, (step: s.index, time: s.duration) for s in steps if s.duration > 5ms by s.duration)
    Gives JSON: `value` in raw units (durations in ns, shares from 0 to 1), its `unit` or each field's
    `units`, and a collection's whole `count`. Fields that are unknown are left out. The run stays loaded.
    """
    from horus_rules.agents.answers import NARROW, answer_of

    paths, options = [*map(path_of, inputs)], desk.options(window, rules, baseline, gpu, engine_source, run)
    (program := desk.program(rules)).check_query(expression)
    with desk.loaded(paths, options, program) as loaded:
        result = loaded.query(expression)
    return json_reply(answer_of(result, offset, limit), NARROW)


def diff(
    desk: Desk,
    before: Annotated[str, Field(description="One run: a file or a folder.")],
    after: Annotated[str, Field(description="The other.")],
    verbose: Annotated[bool, Field(description="Every row, those within noise too.")] = False,
    window: Window = "auto",
    page: Page = 1,
) -> str:
    """Say what moved between two runs: a step's time by bucket and kernel, and the flags, load and results.

    It describes two runs and proves no gain. Only an experiment does that.
    """
    from horus_rules.render.diff import diff_blocks

    moved = api.diff(path_of(before), path_of(after), window, desk.progress)
    return page_reply(more_by("verbose", plain(diff_blocks(moved, verbose))), page)


def source_why(
    desk: Desk,
    name: Annotated[str, Field(description="A flag such as `max_num_seqs`, a variable, or a kernel's name.")],
    inputs: Annotated[
        tuple[str, ...], Field(description="A capture or a log, for the run's own values.")
    ] = (),
    engine_source: EngineSource = None,
    everything: Annotated[bool, Field(description="Every site, and not the first few.")] = False,
    page: Page = 1,
) -> str:
    """Show where the engine's source declares, reads and rewrites a flag, or launches a kernel.

    Gives file, line and condition. Use it when a flag's effective value is not what was asked for, or to
    learn which flag chooses a kernel. It needs `engine_source`, or a capture that holds the source's index.
    """
    from horus_rules.engines.source.why import explain
    from horus_rules.render.source import why_lines

    paths = [*map(path_of, inputs)]
    explanation = explain(api.source_index(*paths, engine_source=desk.source(engine_source)), name)
    values = api.flag_values(*paths, progress=desk.progress) if paths else {}
    lines = why_lines(explanation, values, None if everything else _MOST_SITES)
    return page_reply(more_by("everything", "\n".join(map(inert, lines))), page)
