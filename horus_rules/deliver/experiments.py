"""Packs one experiment: its runs, their logs and timings, and the verdict that those give."""

from dataclasses import dataclass

from horus_rules.deliver.contents import LOG, Evidence, evidence_file, run_folder, timings_file
from horus_rules.deliver.packer import Packer, plain_name
from horus_rules.deliver.scrubber import may_have_served
from horus_rules.deliver.sources import Sources
from horus_rules.errors import InputError
from horus_rules.ingest.records.client import read_timings, summarise
from horus_rules.lab.load import Summary
from horus_rules.lab.quality.anonymous import anonymous
from horus_rules.lab.quality.options import MARGINS
from horus_rules.lab.verify.judge import judge
from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.records import Run


@dataclass(frozen=True)
class Packed:
    evidence: Evidence
    runs: list[Run]


def pack_experiment(packer: Packer, sources: Sources, entry: Entry) -> Packed:
    originals, gate = sources.runs[entry.id], entry.verdict.gate
    probes = [run.probe for run in originals if run.probe]
    shown = iter(probes if packer.with_prompts else anonymous(probes))
    runs = [
        _pack_run(packer, sources, entry, run).model_copy(update={"probe": run.probe and next(shown)})
        for run in originals
    ]
    for run in runs:
        packer.record(f"{run_folder(entry.id, run)}/run.json", run)
    # An older notebook does not say by what it was judged. With no gate, no probe counted.
    asked = [run.material for run in originals if run.material and bool(run.probe) == bool(gate)]
    evidence = Evidence(
        entry=packer.scrubber.record(entry),
        margins=(gate and gate.margins) or sources.pilot.quality.model_dump(include=MARGINS),
        fingerprint=(gate and gate.fingerprint) or next(reversed(asked), ""),
        run_folders=[run_folder(entry.id, run) for run in runs],
        loads=_loads(packer, entry, runs),
    )
    verdict = judge(evidence.entry.design, runs, evidence)
    evidence = evidence.model_copy(update={"entry": evidence.entry.model_copy(update={"verdict": verdict})})
    packer.record(evidence_file(entry.id), evidence)
    return Packed(evidence, runs)


def _pack_run(packer: Packer, sources: Sources, entry: Entry, run: Run) -> Run:
    assert sources.notebook
    scrubber = packer.scrubber
    for name, content in sources.notebook.files(entry.id, run.number).items():
        text = content.decode(errors="replace")
        clean = (
            scrubber.log(text, entry.design.log, may_have_served(run))
            if name == LOG
            else scrubber.timings(text)
        )
        packer.text(f"{run_folder(entry.id, run)}/{plain_name(name)}", clean)
    if run.watched and run.watched.capture:
        source = sources.notebook.path.parent / run.watched.capture
        name = packer.capture(source, f"captures/experiment-{entry.id}-run-{run.number}")
        run = run.model_copy(update={"watched": run.watched.model_copy(update={"capture": name})})
    return scrubber.record(run.model_copy(update={"probe": None}))


def _loads(packer: Packer, entry: Entry, runs: list[Run]) -> dict[str, Summary]:
    loads = {}
    for name in (timings_file(entry.id, run, at) for run in runs for at in range(len(run.levels))):
        try:
            loads[name] = summarise(*read_timings(packer.folder / name))
        except InputError:
            continue  # the check that follows the writing says so
    return loads
