"""The report as SARIF 2.1.0, for code scanning in CI and for editors."""

import hashlib
import os
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from horus_rules.diagnose.report import Finding, Report, Superseded, Suppressed
from horus_rules.render import wording
from horus_rules.render.terminal import inert

Json = dict[str, Any]

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_ENGINE_ROOT = "ENGINE"
_ENGINE_FRAME = re.compile(r"(?:[^(]*/)?(?:vllm|sglang)/(?![^(]*-packages/)([^(]+\.py)\(([1-9]\d*)\): ")
_WARNING_FROM = 0.05


def as_sarif(report: Report) -> Json:
    """Findings are results. Cleared rules are not, since code scanning would raise an alert for each."""
    findings = [*report.findings, *report.superseded, *report.suppressed]
    notifications = [
        *({"level": "warning", "message": _message(warning)} for warning in report.warnings),
        *({"level": "note", "message": _message(f"Missing evidence: {n}")} for n in wording.needs(report)),
    ]
    rules = [
        {"id": f.rule, "shortDescription": _message(f.title), "properties": {"tags": ["performance", f.area]}}
        for f in findings
    ]
    run = {
        "tool": {"driver": {"name": "horus-rules", "version": version("horus-rules"), "rules": rules}},
        "invocations": [
            {"executionSuccessful": not report.failed, "toolExecutionNotifications": notifications}
        ],
        "originalUriBaseIds": {_ENGINE_ROOT: {"description": _message("The engine's package folder.")}},
        "artifacts": [
            {"location": {"uri": _uri(each.path)}, "roles": ["analysisTarget"]} for each in report.inputs
        ],
        "results": [_result(finding, index, report) for index, finding in enumerate(findings)],
        "properties": {
            "run": report.run.model_dump(),
            "nextExperiment": report.next_experiment and report.next_experiment.model_dump(),
            "settings": report.settings.model_dump(),
            "cleared": [each.model_dump() for each in report.cleared if each.applies],
        },
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(finding: Finding, index: int, report: Report) -> Json:
    rows = wording.finding_rows(finding, report, verbose=True)
    causes = finding.by if isinstance(finding, Superseded) else []
    remarks = [f"It is a symptom of {', '.join(causes)}."] * bool(causes)
    remarks += (
        line for r in finding.remedies for p in r.patches for line in wording.patch_text(p).split("\n")
    )
    remarks += ["The input is synthetic."] * report.run.synthetic
    on_input = _location({"uri": _uri(report.inputs[0].path)}, 1)  # code scanning wants a line
    first, *related = [*_source_lines(finding, report), on_input]
    result = {
        "ruleId": finding.rule,
        "ruleIndex": index,
        "level": "warning" if (finding.bound or 0) >= _WARNING_FROM and not causes else "note",
        "message": _message(f"{finding.title}.", *(f"{label}: {text}" for label, text in rows), *remarks),
        "locations": [first],
        "relatedLocations": related,
        # The figures and the file's name change with each capture, and the alert should stay the same.
        "partialFingerprints": {"rule/v1": hashlib.sha256(finding.rule.encode()).hexdigest()},
        "properties": finding.model_dump(include={"area", "status", "bound", "basis", "confidence", "ranks"}),
    }
    if isinstance(finding, Suppressed):
        result["suppressions"] = [{"kind": "external", "justification": finding.reason}]
    return result if finding.bound is None else result | {"rank": round(100 * finding.bound, 2)}


def _source_lines(finding: Finding, report: Report) -> list[Json]:
    """The engine's Python frames in its evidence, and the lines that rewrote a flag that it names."""
    frames = (_ENGINE_FRAME.match(each.where or "") for each in finding.evidence)
    lines = [(frame[1], int(frame[2])) for frame in frames if frame]
    lines += [
        (each.file, each.line) for each in report.rewrites if f"{each.file}:{each.line}" in finding.message
    ]
    return [
        _location({"uri": quote(file, errors="replace"), "uriBaseId": _ENGINE_ROOT}, line)
        for file, line in dict.fromkeys(lines)
    ]


def _location(artifact: Json, line: int) -> Json:
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line}}}


def _uri(path: str) -> str:
    """Relative to the working folder if it is in there, which in CI is the repository."""
    whole = Path(os.path.abspath(path))  # noqa: PTH100, since links are not to be followed
    if whole.is_relative_to(Path.cwd()):
        return quote(os.fsencode(whole.relative_to(Path.cwd()).as_posix()))
    return whole.as_uri()


def _message(*lines: str) -> Json:
    """In SARIF's plain text, brackets make a link and braces a placeholder."""
    text = "\n".join(re.sub(r"([\[\]])", r"\\\1", inert(line)) for line in lines)
    return {"text": text.replace("{", "{{").replace("}", "}}")}
