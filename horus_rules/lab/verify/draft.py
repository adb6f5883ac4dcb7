"""Writes a first pilot file, from a capture or from other evidence and a command."""

import json
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from horus_rules.diagnose.report import Report
from horus_rules.engines.serving import ENGINES, recognise
from horus_rules.errors import HorusError
from horus_rules.lab.verify.command import Command, split
from horus_rules.lab.verify.evidence import captured_command, manifest_of
from horus_rules.units import SECOND, format_duration, format_number

_PILOT = """\
# One deployment, and the terms on which `verify` and `optimize` test changes to it. See docs/pilot.md.
# Paths count from this file, and the server is started in its folder.
version = 1
{evidence}
[server]
{server}
# second-gpus = "4,5,6,7"  # as many again: the arms then start side by side

[baseline]
name = "our own flags"
kind = "team"  # or "engine" or "vendor", with their recipe's address as `source`

[workload]  # a list of concurrencies or rates makes a sweep
{workload}

[targets]  # a gain that breaks one is not kept{seen}
# ttft = "500ms"
# user-speed = 30  # tokens a second
# percentile = 90

[quality]  # see docs/quality.md
# questions = "questions.jsonl"  # your own, in place of generated ones

[budget]
pairs = 6
# runs = 30
# gpu-hours = 8

[optimize]  # see docs/optimize.md
# frozen = ["--tensor-parallel-size", "--kv-cache-dtype"]  # flags that it must leave alone
"""


def draft(report: Report | None, evidence: Sequence[Path], command: Sequence[str], folder: Path) -> str:
    """`folder` is where the file will be."""
    manifest = manifest_of(evidence)
    engine = ENGINES.get((report and report.run.engine) or "") or recognise(command)
    if not (command or (manifest and manifest.command)):
        raise HorusError(
            "Only a capture that started its server, or ran beside it, knows the command. "
            'Give it, as in --command "vllm serve MODEL".'
        )
    if not engine:
        raise HorusError(
            "Neither the evidence nor the command says which engine this is. Add a server's log."
        )
    control = captured_command(manifest, engine) if manifest and not command else Command.of(command, {})
    server: dict[str, Any] = {"command": _command(control.words)}
    server |= {"engine": engine.name} if recognise(control.words) is not engine else {}
    server |= {"env": control.env} if control.env else {}
    visible = manifest and manifest.requested.get("CUDA_VISIBLE_DEVICES")
    workload = dict(manifest.workload) if manifest and manifest.workload is not None else _load_of(report)
    if "file" in workload:
        workload["file"] = _from(folder, Path(str(workload["file"])))
    paths = [_from(folder, path) for path in evidence]
    return _PILOT.format(
        evidence=_lines({"evidence": paths[0] if len(paths) == 1 else paths}) + "\n" if paths else "",
        server=_lines(server) + ("\n" + _lines({"gpus": visible}) if visible else '\n# gpus = "0,1,2,3"'),
        workload=_lines(workload) or "# concurrency = [8, 32]",
        seen=_seen(report),
    )


def _command(words: Sequence[str]) -> str | list[str]:
    text = str(Command(words=tuple(words)))
    with suppress(ValueError):
        if split(text) == shlex.split(text):
            return text
    return list(words)


def _load_of(report: Report | None) -> dict[str, Any]:
    """A synthetic one of the same size as a benchmark in the evidence."""
    if not (report and report.benchmarks and (requests := report.benchmarks[0].completed)):
        return {}
    found = report.benchmarks[0]
    lengths = {"input_tokens": found.input_tokens, "output_tokens": found.output_tokens}
    load = {"requests": requests, "concurrency": found.concurrency}
    load |= {name: round(tokens / requests) for name, tokens in lengths.items() if tokens}
    return {name: value for name, value in load.items() if value}


def _seen(report: Report | None) -> str:
    found = report.benchmarks[0] if report and report.benchmarks else None
    if not (found and found.p99_ttft_ns and found.p99_tpot_ns):
        return ""
    ttft, speed = format_duration(found.p99_ttft_ns), format_number(SECOND / found.p99_tpot_ns)
    return f"\n# In the evidence, at p99: {ttft} to the first token, and {speed} tokens a second for a user."


def _from(folder: Path, path: Path) -> str:
    relative = os.path.relpath(path.resolve(), folder.resolve())
    return str(path.absolute()) if relative.startswith("../..") else relative


def _lines(table: dict[str, Any]) -> str:
    return "\n".join(f"{key.replace('_', '-')} = {_value(value)}" for key, value in table.items())


def _value(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_value(key)} = {_value(item)}' for key, item in value.items())} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
