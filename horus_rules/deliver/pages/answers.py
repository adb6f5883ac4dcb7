"""The five questions of the first page. Where there is no number, the answer says so."""

from horus_rules.deliver.contents import Bundle
from horus_rules.deliver.pages.latency import latency_answer
from horus_rules.deliver.pages.quality import quality_answer
from horus_rules.deliver.pages.shown import Said, Shown, shown_of
from horus_rules.deliver.pages.throughput import throughput_answer
from horus_rules.deliver.pages.words import design_row
from horus_rules.render.bundle import Answer, Part, Tone
from horus_rules.render.layout import Code, Grid, Paragraph
from horus_rules.units import counted, format_share

_QUESTIONS = (
    "How many tokens a second for each GPU?",
    "Against which baseline?",
    "How was quality shown to hold?",
    "Are the latency targets still met?",
    "Did controls run at the same cache size? How often?",
)
_ORIGINS = {
    "team": "the team's own command",
    "engine": "the engine's recipe",
    "vendor": "the vendor's recipe",
}


def five_answers(bundle: Bundle) -> list[Answer]:
    shown = shown_of(bundle)
    nothing: Said = "No figure: no load was measured to its end", "doubt", []
    said = [
        throughput_answer(shown) if shown else nothing,
        _baseline(bundle),
        quality_answer(bundle),
        latency_answer(shown) if shown else nothing,
        _controls(shown) if shown else nothing,
    ]
    return [Answer(question, *answer) for question, answer in zip(_QUESTIONS, said, strict=True)]


def _baseline(bundle: Bundle) -> Said:
    design, campaign = bundle.reference and bundle.reference.design, bundle.campaign
    baseline = design.baseline if design else bundle.manifest.baseline
    origin = ", ".join(filter(None, [_ORIGINS.get(baseline.get("kind") or ""), baseline.get("source")]))
    command = design.commands["control"] if design else campaign and campaign.baseline
    parts: list[Part] = [Paragraph(origin, "Origin"), Code(str(command or ""))]
    parts += [Paragraph(design_row(design, "Workload"), "Workload")] if design else []
    return baseline.get("name") or "", "plain", parts


def _controls(shown: Shown) -> Said:
    design, verdict = shown.entry.design, shown.entry.verdict
    sizes = [" or ".join(f"{size:,}" for size in arm.kv_tokens) for arm in shown.arms.values()]
    rows = [["KV cache, tokens", *sizes], ["Starts measured", *[str(shown.starts)] * len(sizes)]]
    if all(unpinned := [arm.unpinned_kv_tokens for arm in shown.arms.values()]):
        rows.insert(1, ["Left to itself", *(f"{size:,}" for size in unpinned)])
    notes = ["Each start was a new server, whose cache's size was read back from it."]
    if verdict.noise is not None:
        notes.append(f"The baseline varied by {format_share(verdict.noise)} from one start to another.")
    if void := len(verdict.pairs) - verdict.valid_pairs:
        notes.append(f"Left out as void: {counted(void, 'pair')}.")
    times = counted(shown.starts, "time")
    answer: tuple[str, Tone] = f"Yes: {sizes[0]} tokens, {times} each", "good"
    if not shown.is_compared:
        answer = f"The baseline ran {times}, with {sizes[0]} tokens", "plain"
    elif sizes[0] != sizes[1] and design.own_cache:
        answer = f"No: its size is part of the change. Each ran {times}", "doubt"
        notes.append("Some or all of the gain may come from the cache's size.")
    elif sizes[0] != sizes[1] or " or " in sizes[0]:
        answer = f"Yes, to within a block, {times} each", "good"
    return *answer, [Grid(["", *shown.best], rows, "<" + ">" * len(sizes)), Paragraph(" ".join(notes))]
