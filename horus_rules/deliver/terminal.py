"""What the commands that check and reproduce a bundle print."""

from collections.abc import Iterator

from horus_rules.deliver.check import Checked
from horus_rules.deliver.pages.words import design_row, ratio_of
from horus_rules.deliver.reproduce import Reproduction
from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.records import ARMS
from horus_rules.render.layout import Block, Bullets, Code, Grid, Heading, Labelled, Paragraph
from horus_rules.units import counted

_MOST_PROBLEMS = 20


def checked_blocks(checked: Checked) -> Iterator[Block]:
    if problems := checked.problems:
        more = [f"And {len(problems) - _MOST_PROBLEMS} more."] * (len(problems) > _MOST_PROBLEMS)
        yield Bullets("!", [*problems[:_MOST_PROBLEMS], *more])
        yield Paragraph(f"{counted(len(problems), 'problem')}.", "The bundle does not hold", "bold red")
        return
    rows = [
        [str(e.experiment), e.result, f"x{e.ratio:.3f}" if e.ratio else "", e.name]
        for e in checked.experiments
    ]
    if rows:
        yield Grid(("#", "Result", "Ratio", "Change"), rows, "><><")
    reports = "the reports say the same" if checked.same_build else "the reports have those figures"
    verdicts = f"the raw data gives {counted(len(rows), 'verdict')} as claimed"
    yield Paragraph(
        f"{counted(checked.files, 'file')} match their sums, {verdicts}, and {reports}.",
        "The bundle holds",
        "bold green",
    )
    if not checked.same_build:
        yield Paragraph(
            "Another build wrote it, so only the first page's figures and each ratio were compared."
        )
    yield Code(f"SHA-256 of SHA256SUMS: {checked.sums}")


def reproduction_blocks(plan: Reproduction) -> Iterator[Block]:
    recipe, final = plan.recipe, plan.recipe.bundle.final
    pairs = f"at most {counted(plan.most_pairs, 'pair')} of starts and the quality gate"
    yield Heading("Plan", "the final command against the baseline")
    yield Labelled(
        [
            ("Claimed", f"{final.verdict.result}, {ratio_of(final)}" if final else "no ratio for the whole"),
            *((label, design_row(recipe.design, label)) for label in ("Baseline", "Workload", "Targets")),
            ("Writes", f"{recipe.folder}, with a pilot file and a notebook"),
            ("Runs", f"`verify` of these two commands, on loopback and the visible GPUs: {pairs}"),
        ]
    )
    for arm in ARMS:
        yield Heading(arm.capitalize())
        yield Code(recipe.shown(plan.commands[arm]))
    if recipe.diff:
        yield Heading("Patches", "as they would be applied here")
        yield Code(recipe.diff)
    for title, lines in (("Notes", plan.notes), ("It needs", plan.needs)):
        if lines:
            yield Heading(title)
            yield Bullets("!", lines)


def comparison_blocks(claimed: Entry | None, found: Entry) -> Iterator[Block]:
    both = {"The bundle": claimed, "Here": found}
    rows = [(name, ", ".join(filter(None, [e.verdict.result, ratio_of(e)]))) for name, e in both.items() if e]
    yield Heading("Reproduced" if found.verdict.result == "kept" else "Not reproduced")
    yield Labelled(rows)
    a, b = claimed and claimed.verdict.interval, found.verdict.interval
    if a and b and (a[0] > b[1] or b[0] > a[1]):
        yield Paragraph("The intervals do not overlap, so the size of the effect differs on this machine.")
