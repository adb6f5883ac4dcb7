"""How quality was shown to hold, and how much that shows."""

from collections.abc import Iterator

from horus_rules.deliver.contents import Bundle
from horus_rules.deliver.pages.shown import Said
from horus_rules.lab.quality import Check, Gate, Quality
from horus_rules.render.bundle import Part, Tone
from horus_rules.render.layout import Grid, Paragraph
from horus_rules.units import counted, format_share


def quality_answer(bundle: Bundle) -> Said:
    if not bundle.manifest.result.command:
        return "Nothing changed, so nothing had to be shown", "plain", []
    if not ((final := bundle.final) and (gate := final.verdict.gate) and gate.checks):
        note = "Each kept change passed the gate against the changes before it, in its own experiment."
        return "Not shown for the final command", "doubt", [Paragraph(note)]
    limits = [*_limits(gate, bundle.experiments[final.id].quality)]
    passed = sum(check.outcome == "pass" for check in gate.checks)
    parts: list[Part] = [Grid(["Check", "Found", "Limit", ""], [*map(_row, gate.checks)], "<>>>")]
    parts.append(Paragraph(_method(gate)))
    if limits:
        parts.append(Paragraph(f"{'; '.join(limits)}.", "A small gate"))
    if gate.outcome != "pass":
        parts.append(Paragraph(gate.reason))
        tone: Tone = "bad" if gate.outcome == "fail" else "doubt"
        return f"It was not: {passed} of {len(gate.checks)} checks passed", tone, parts
    return (
        f"All {passed} checks passed{', in a small gate' * bool(limits)}",
        "doubt" if limits else "good",
        parts,
    )


def _row(check: Check) -> list[str]:
    if check.kl and check.limit is not None:
        return [check.name, f"KL {check.kl.value:.2g}", f"{check.limit:.2g}", check.outcome]
    if check.control_right is None:
        return [check.name, "none", "", check.outcome]
    after = check.control_right - (check.lost or 0) + (check.gained or 0)
    return [check.name, f"{check.control_right} to {after} right of {check.questions}", "", check.outcome]


def _method(gate: Gate) -> str:
    tokens = sum(check.tokens or 0 for check in gate.checks)
    prompts = sum(check.prompts or 0 for check in gate.checks if check.name.endswith("prefill"))
    scored = f"Both commands scored the same {tokens:,} tokens of {counted(prompts, 'prompt')}"
    asked = sum(check.questions or 0 for check in gate.checks)
    return scored + f", and answered the same {counted(asked, 'question')}" * bool(asked) + "."


def _limits(gate: Gate, quality: Quality) -> Iterator[str]:
    """Where it is weaker than the default one."""
    usual, by_name = Quality(), {check.name: check for check in gate.checks}
    if (first := by_name.get("prefill")) and first.prompts and first.prompts < usual.prompts:
        yield f"{counted(first.prompts, 'short prompt')}, where the default is {usual.prompts}"
    if "long prefill" not in by_name:
        yield "no long context"
    if (asked := sum(check.questions or 0 for check in gate.checks)) < usual.generated_questions:
        yield f"{counted(asked, 'question')}, not {usual.generated_questions}" if asked else "no questions"
    if asked and quality.accuracy_margin > usual.accuracy_margin:
        allowed, default = (f"{100 * each.accuracy_margin:g}%" for each in (quality, usual))
        yield f"{allowed} of right answers may be lost, not {default}"
    if quality.perplexity_margin > usual.perplexity_margin:
        yield f"perplexity may rise by {format_share(quality.perplexity_margin)}"
    if quality.kl_margin > usual.kl_margin or quality.max_drift > usual.max_drift:
        yield "a wider limit on the KL divergence"
