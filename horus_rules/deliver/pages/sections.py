"""All that follows the first page."""

from collections.abc import Iterator

from horus_rules.deliver.contents import MANIFEST, PILOT, Bundle
from horus_rules.deliver.pages import history, opportunities
from horus_rules.deliver.pages.words import change_of, ratio_of, tone_of
from horus_rules.deliver.sums import SUMS
from horus_rules.graph.vocabulary import ENGINE_NAMES
from horus_rules.lab.verify.command import PORT
from horus_rules.masking import MASK
from horus_rules.render.bundle import Diff, Fold, Links, Part, Section
from horus_rules.render.layout import Bullets, Code, Grid, Heading, Paragraph
from horus_rules.units import counted


def sections(bundle: Bundle) -> list[Section]:
    parts = {
        "The launch command": _command(bundle),
        "Check and reproduce": _reproducing(bundle),
        "Opportunities": opportunities.ranked(bundle),
        "What is left": opportunities.left(bundle),
        "Every attempt": history.attempts(bundle),
        "Every experiment": history.experiments(bundle),
        "Patches and kernels": _code(bundle),
        "The language model": _model(bundle),
        "Files": _files(bundle),
    }
    return [Section(title, filled) for title, own in parts.items() if (filled := [*own])]


def _command(bundle: Bundle) -> Iterator[Part]:
    command, kept, final = bundle.manifest.result.command, bundle.kept_attempts, bundle.final
    if not command:
        yield Paragraph("Keep the baseline's, above.")
        return
    yield Code(str(command))
    notes = [f"`{PORT}` stands for your port." if PORT in str(command) else "Add your `--host` and `--port`."]
    notes += ["It is not confirmed: see the caution above."] * (not final or final.verdict.result != "kept")
    notes += [f"Put back what is masked as `{MASK}`."] * (MASK in str(command))
    if any(attempt.change and (attempt.change.edits or attempt.change.package) for attempt in kept):
        notes.append(
            "It names folders of the machine where it ran, which hold the patches and kernels below. "
            "On another, `--reproduce` builds them and prints the command."
        )
    yield Paragraph(" ".join(notes))
    if kept:
        yield Heading("The changes in it", "Each against those kept before it. Do not multiply the ratios.")
        rows = [
            [
                change_of(each),
                each.proposal.rule,
                ratio_of(bundle.entry(each.experiment)),
                str(each.experiment),
            ]
            for each in kept
        ]
        yield Grid(["Change", "For", "By itself", "Experiment"], rows, "<<<>")


def _reproducing(bundle: Bundle) -> Iterator[Part]:
    yield Paragraph(
        "In this folder, check every file's sum and work each verdict out again from the raw data:"
    )
    yield Code("horus-rules bundle --check .")
    if not bundle.manifest.result.command:
        return
    yield Paragraph(
        "On any machine with the engine and the model, test the final command against the baseline:"
    )
    yield Code("horus-rules bundle --reproduce .")
    notes = ["With `--dry-run` it only says what it would run and what it needs."]
    notes += [
        f"It needs your `{each.key}`, which is not here."
        for each in bundle.manifest.inputs
        if not each.bundled
    ]
    if any(attempt.proposal.has_model_code for attempt in bundle.kept_attempts):
        notes.append("A language model wrote some of the code: read it, and add `--run-code`.")
    yield Paragraph(" ".join(notes))


def _code(bundle: Bundle) -> Iterator[Part]:
    manifest, campaign = bundle.manifest, bundle.campaign
    if not (campaign and (manifest.patches or manifest.kernels)):
        return
    if manifest.patches:
        engine = f"{ENGINE_NAMES[campaign.engine]} {campaign.engine_version or 'of an unknown version'}"
        yield Paragraph(f"Patches are against {engine}. Apply the kept ones in order, with `patch -p1`.")
    for attempt in campaign.attempts:
        patch, kernel = manifest.patches.get(attempt.number), manifest.kernels.get(attempt.number)
        author = "a language model" if attempt.proposal.has_model_code else "the rules"
        files = [(patch, f"By {author}.")] if patch else []
        files += [(f"{kernel}/README.md", f"A package with its test, by {author}.")] if kernel else []
        if files:
            outcome = history.outcome_of(bundle, attempt)
            parts: list[Part] = [Links(files), *([Diff(attempt.diff)] if attempt.diff else [])]
            yield Fold(f"Attempt {attempt.number}: {change_of(attempt)}", outcome, tone_of(outcome), parts)


def _model(bundle: Bundle) -> Iterator[Part]:
    talks = bundle.campaign.consultations if bundle.campaign else []
    if talks:
        yield Paragraph("It only proposed, and experiments decided. Its drafts of rules have not been run.")
    for talk in talks:
        files = [(talk.transcript, "The transcript.")] if talk.transcript else []
        files += [(rule, "A drafted rule.") for rule in talk.rules]
        parts: list[Part] = [Paragraph(talk.ended, "Ended"), Links(files)]
        parts += [Heading("Proposals that were refused"), Bullets("-", talk.refused)] if talk.refused else []
        tag = f"{counted(talk.turns, 'turn')}, {counted(talk.tokens, 'token')}"
        tag += f", {len(talk.refused)} refused" * bool(talk.refused)
        yield Fold(f"Round {talk.round}, {talk.area}", tag, "plain", parts)


def _files(bundle: Bundle) -> Iterator[Part]:
    manifest = bundle.manifest
    files = [(MANIFEST, "The result, for programs."), (SUMS, "For `sha256sum -c`.")]
    files.append((PILOT, "The pilot file, without its comments."))
    files += [("campaign.json", "The record of `optimize`.")] * bool(bundle.campaign)
    files += [
        ("experiments/", "Each run's record with the gate's scores, its log and its raw timings.")
    ] * bool(manifest.experiments)
    files += [(f"{name}/", "A capture, which `horus-rules check` reads.") for name in manifest.captures]
    files += [(each.bundled, f"The `{each.key}`.") for each in manifest.inputs if each.bundled]
    yield Links(files)
    notes = [f"Secrets, which are masked as `{MASK}`."]
    if manifest.with_prompts:
        yield Paragraph("This bundle holds the prompts, and whatever the servers logged of them.", "Caution")
    else:
        notes.append("Prompts, questions, replies and token ids, and the lines of logs that could hold them.")
        notes += ["The captures' traces and indexes of source."] * bool(manifest.captures)
    yield from (Paragraph(caution, "Caution") for caution in manifest.cautions)
    yield Heading("Left out")
    yield Bullets("-", [*notes, *manifest.left_out])
