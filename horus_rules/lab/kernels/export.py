"""`export`: a package of a kernel, its table, its test and its hook, which needs nothing of horus-rules."""

import json
import os
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from horus_rules.errors import HorusError
from horus_rules.graph.vocabulary import ENGINE_NAMES
from horus_rules.lab.kernels.catalogue import SHARED, Template, source_of, template_named, templates
from horus_rules.lab.kernels.harness.records import Fault, spelled
from horus_rules.lab.kernels.harness.rig import Rig
from horus_rules.lab.kernels.rigging import entries_of
from horus_rules.lab.kernels.seams import Seam, seam_for
from horus_rules.lab.kernels.tuning import Tuning
from horus_rules.lab.kernels.wanted import Wanted
from horus_rules.text_files import read_typed

_HERE = Path(__file__).parent
_PLUGIN_GROUPS = {"vllm": "vllm.general_plugins", "sglang": "sglang.srt.plugins"}


@dataclass(frozen=True)
class Package:
    folder: str
    name: str
    template: str
    engine: str | None
    replaces: str | None
    gpu: str | None  # None where it is untimed
    entries: list[dict[str, Any]]
    change: list[str]  # the variables and flags that make a server use it; none if it has no hook
    log: str | None  # a pattern that the server's log then has
    candidate: str | None = None  # the file whose kernel it runs in the template's place

    @property
    def verify(self) -> str | None:
        if not self.log:
            return None
        return f"horus-rules verify {shlex.join(['--change', shlex.join(self.change), '--log', self.log])}"


def export_tuned(tuning: Tuning, engine: str | None, folder: Path, source: Path | None = None) -> Package:
    """`source` is the candidate that was tuned, if one was."""
    if not tuning.is_of(source_of(source)):
        timed = f"{tuning.candidate.file} as it then was" if tuning.candidate else "the template's own kernel"
        step = "Give that with --candidate" if tuning.candidate else "Leave --candidate out"
        raise HorusError(f"these times are of {timed}. {step}, or tune again.")
    template = template_named(tuning.template)
    return _export(template, engine, entries_timed(tuning), tuning.machine.gpu, folder, source)


def entries_timed(tuning: Tuning, offered: bool = True) -> list[dict[str, Any]]:
    if not tuning.offered:
        raise HorusError(f"{tuning.template} beat its baseline at no shape, so there is nothing to export.")
    entries = tuning.offered if offered else tuning.entries
    return [{"shape": entry.shape} | asdict(entry.result) for entry in entries if entry.result]


def export_untimed(wanted: Wanted, rig: Rig, folder: Path, source: Path | None = None) -> Package:
    """`source` is a candidate's file. It is judged at each shape, since a check knows only small ones."""
    source_of(source)
    rig.stand_in(source)
    name, shapes = wanted.template.name, [entry.shape for entry in entries_of(wanted, rig)]
    entries = [{"shape": shape, "config": rig.describe(name, shape)["configs"][0]} for shape in shapes]
    for shape in shapes if source else ():
        try:
            rig.trial(rig.plan(name, shape))
        except Fault as fault:
            raise HorusError(f"{source} fails at {spelled(shape)} ({fault.reason}): {fault}.") from None
    return _export(wanted.template, wanted.engine, entries, None, folder, source)


def _export(
    template: Template,
    engine: str | None,
    entries: list[dict[str, Any]],
    gpu: str | None,
    folder: Path,
    source: Path | None,
) -> Package:
    name, folder = f"horus_{template.name}", folder.absolute()
    seam = seam_for(template.name, engine, [entry["shape"] for entry in entries]) if engine else None
    if seam and os.pathsep in str(folder):
        raise HorusError(f"{folder}: a search path cannot hold `{os.pathsep}`. Choose another folder.")
    change = [f"PYTHONPATH={folder}", *seam.flags] if seam else []
    log = f"{name}: calls to the kernel: [1-9]" if seam else None
    replaces = f"{seam.replaces}, at those shapes only" if seam else None
    candidate = str(source) if source else None
    package = Package(
        str(folder), name, template.name, engine, replaces, gpu, entries, change, log, candidate
    )

    files = {f"{name}/{file}": text for file, text in _modules(template, source, seam).items()}
    table = {"template": template.name, "candidate": bool(source), "engine": engine, "gpu": gpu}
    files[f"{name}/table.json"] = json.dumps(table | {"entries": entries}, indent=2) + "\n"
    group = _PLUGIN_GROUPS.get(engine or "")
    if seam:
        # What pip would write, so that the folder also works on PYTHONPATH.
        files[f"{name}-1.dist-info/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"
        files[f"{name}-1.dist-info/entry_points.txt"] = f"[{group}]\n{name} = {name}:attach\n"
    facts = asdict(package) | {"summary": template.summary, "seam": seam, "group": group}
    facts |= {
        "engine": ENGINE_NAMES.get(engine or ""),
        "filter": f"{engine}_plugins".upper(),
        "rows": rows_of(package),
        "verify": package.verify,
    }
    texts = Environment(
        loader=FileSystemLoader(_HERE / "texts"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    files |= {
        text.removesuffix(".txt"): texts.get_template(text).render(facts) for text in texts.list_templates()
    }
    write_files(files, folder)
    return package


def _modules(template: Template, source: Path | None, seam: Seam | None) -> dict[str, str]:
    plugin, own = _HERE / "plugin", {}
    if source:
        own["candidate.py"] = read_typed(source)
    if seam:
        own["hook.py"] = read_typed(plugin / "hooks" / f"{seam.hook}.py").replace("from ..", "from .")
    # A candidate was checked beside every template, and may import any that it names.
    paths = [
        each.path for each in templates() if each == template or each.name in own.get("candidate.py", "")
    ]
    paths += [path for path in plugin.glob("*.py") if f"from .{path.stem} " in own.get("hook.py", "")]
    paths += [SHARED, plugin / "__init__.py", plugin / "table.py"]
    return own | {path.name: read_typed(path) for path in paths}


def rows_of(package: Package) -> list[tuple[str, str, str]]:
    return [
        (
            spelled(entry["shape"]),
            spelled(entry["config"]),
            f"{entry['speed_up']:.2f}x {entry['baseline']}" if package.gpu else "untimed",
        )
        for entry in package.entries
    ]


def write_files(files: dict[str, str], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise HorusError(f"{folder}: the folder is not empty. Give --output a new one.")
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise HorusError(
            f"{folder}: it cannot be written ({error.strerror}). Choose another folder."
        ) from None
