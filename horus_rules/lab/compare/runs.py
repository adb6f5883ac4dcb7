"""Reads one side's benchmark results from a file, a folder or a pattern."""

import glob
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from horus_rules.errors import HorusError, InputError
from horus_rules.ingest.facts import Benchmark, Format
from horus_rules.ingest.inputs import InputFile, list_inputs
from horus_rules.ingest.records import benchmarks, capture_files, client
from horus_rules.ingest.records.text import read_head
from horus_rules.ingest.server.assemble import model_name
from horus_rules.units import counted

_FORMATS = (client.FORMAT, Format("benchmark", benchmarks.recognises, benchmarks.read))
_KINDS = (
    "Give the JSON results of `vllm bench serve`, SGLang's benchmarks, AIPerf or GuideLLM, or folders from "
    "`horus-rules capture`."
)


@dataclass(frozen=True)
class Run:
    path: Path
    result: Benchmark
    gpus: int | None

    @property
    def rate(self) -> float:
        """Output tokens a second, and zero where it measured nothing."""
        return (self.result.output_rate or 0.0) if self.result.completed != 0 else 0.0

    @property
    def lengths(self) -> tuple[float, float]:
        """Input and output tokens for each completed request, and zero where they are unknown."""
        result, done = self.result, self.result.completed
        return ((result.input_tokens or 0) / done, (result.output_tokens or 0) / done) if done else (0, 0)


@dataclass
class Results:
    runs: list[Run] = field(default_factory=list)
    notes: defaultdict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))

    @property
    def measured(self) -> list[Run]:
        return [run for run in self.runs if run.rate]

    def warnings(self) -> list[str]:
        return [f"{note} See {_some(paths)}." for note, paths in self.notes.items()]


def read_results(source: str) -> Results:
    results, seen = Results(), set()
    files = _files(source)
    captures = {file.path.parent for file in files if _read_manifest(file.path, results)}
    for file in files:
        head = read_head(file.path)
        if form := next((form for form in _FORMATS if form.recognises(head)), None):
            for run in _read(file.path, form, results):
                if run.result.is_warm_up:
                    results.notes["Warm-up runs were left out."].append(run.path)
                elif run.result in seen:
                    results.notes["Copies of other runs were left out."].append(run.path)
                else:
                    seen.add(run.result)
                    results.runs.append(run)
        elif not file.folder:
            cause = "this is not a benchmark result" if head else "the file is empty"
            raise InputError(file.path, cause, _KINDS)
        elif captures.isdisjoint(file.path.parents):
            results.notes["Files that are not benchmark results were skipped."].append(file.path)
    if not results.runs:
        raise InputError(Path(source), "no file here holds a measured benchmark run", _KINDS)
    if not results.measured:
        cause = "no run here completed a request and counted its output tokens"
        raise InputError(Path(source), cause, "See why in the server's log, and run the benchmark again.")
    return results


def _files(source: str) -> list[InputFile]:
    if not source:
        raise HorusError("An empty name was given. Name a file, a folder or a quoted pattern.")
    if glob.escape(source) == source or glob.glob(glob.escape(source)):  # noqa: PTH207 - it may be absolute
        return list_inputs([Path(source)])
    pattern = str(Path.home()) + source[1:] if source.startswith("~/") else source
    paths = [Path(match) for match in sorted(glob.glob(pattern, recursive=True))]  # noqa: PTH207
    if not paths:
        raise InputError(Path(source), "no file matches this pattern", "Check it.")
    return [InputFile(file.path, file.folder or file.path.parent) for file in list_inputs(paths)]


def _read_manifest(path: Path, results: Results) -> bool:
    """Whether it is a capture's manifest, whose other files are no strays."""
    if not capture_files.names(capture_files.MANIFEST, read_head(path)):
        return False
    if capture_files.read_document(path, capture_files.Manifest).profiled:
        results.notes["A profiler ran during the load, and slowed it."].append(path.parent)
    return True


def _read(path: Path, form: Format, results: Results) -> list[Run]:
    runs = []
    for facts in form.read(path):
        for warning in facts.warnings:
            results.notes[warning].append(path)
        for result in facts.benchmarks:
            runs.append(Run(path, replace(result, model=model_name(result.model or facts.model)), facts.gpus))
    if any(not run.rate and run.result.completed != 0 for run in runs):
        results.notes["Runs with no output tokens were left out."].append(path)
    return runs


def _some(paths: list[Path]) -> str:
    names = list(dict.fromkeys(map(str, paths)))
    return ", ".join(names[:3]) + f" and {counted(len(names) - 3, 'other')}" * (len(names) > 3)
