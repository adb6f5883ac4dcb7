"""`export`: a package of a kernel, its table, its test and its hook, which needs nothing of horus-rules."""

import json
import os
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from horus_rules.errors import HorusError
from horus_rules.lab.kernels.catalogue import SHARED, Template, template_named
from horus_rules.lab.kernels.harness.records import spelled
from horus_rules.lab.kernels.harness.rig import Rig
from horus_rules.lab.kernels.rigging import entries_of
from horus_rules.lab.kernels.seams import ENGINES, seam_for
from horus_rules.lab.kernels.tuning import Tuning
from horus_rules.lab.kernels.wanted import Wanted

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
    verify: str | None


def export_tuned(tuning: Tuning, engine: str | None, folder: Path) -> Package:
    return _export(template_named(tuning.template), engine, entries_timed(tuning), tuning.machine.gpu, folder)


def entries_timed(tuning: Tuning, offered: bool = True) -> list[dict[str, Any]]:
    if not tuning.offered:
        raise HorusError(f"{tuning.template} beat its baseline at no shape, so there is nothing to export.")
    entries = tuning.offered if offered else tuning.entries
    return [{"shape": entry.shape} | asdict(entry.result) for entry in entries if entry.result]


def export_untimed(wanted: Wanted, rig: Rig, folder: Path) -> Package:
    shapes = [entry.shape for entry in entries_of(wanted, rig)]
    entries = [
        {"shape": shape, "config": rig.describe(wanted.template.name, shape)["configs"][0]}
        for shape in shapes
    ]
    return _export(wanted.template, wanted.engine, entries, None, folder)


def _export(
    template: Template, engine: str | None, entries: list[dict[str, Any]], gpu: str | None, folder: Path
) -> Package:
    name, folder = f"horus_{template.name}", folder.absolute()
    seam = seam_for(template.name, engine, [entry["shape"] for entry in entries]) if engine else None
    proof = f"{name}: calls to the kernel: [1-9]"
    verify = verify_command([f"PYTHONPATH={folder}", *seam.flags], proof, folder) if seam else None
    replaces = f"{seam.replaces}, at those shapes only" if seam else None
    package = Package(str(folder), name, template.name, engine, replaces, gpu, entries, verify)

    sources = {"kernel.py": template.path, SHARED.name: SHARED}
    sources |= {path.name: path for path in (_HERE / "plugin").glob("*.py")}
    files = {f"{name}/{file}": path.read_text() for file, path in sources.items()}
    files[f"{name}/table.json"] = json.dumps({"gpu": gpu, "entries": entries}, indent=2) + "\n"
    group = _PLUGIN_GROUPS.get(engine or "")
    if seam:
        hook = (_HERE / "plugin" / "hooks" / f"{seam.hook}.py").read_text()
        files[f"{name}/hook.py"] = hook.replace("from ..", "from .")
        # What pip would write, so that the folder also works on PYTHONPATH.
        files[f"{name}-1.dist-info/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"
        files[f"{name}-1.dist-info/entry_points.txt"] = f"[{group}]\n{name} = {name}:attach\n"
    facts = asdict(package) | {"summary": template.summary, "seam": seam, "group": group}
    facts |= {
        "engine": ENGINES.get(engine or ""),
        "filter": f"{engine}_plugins".upper(),
        "rows": rows_of(package),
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


def rows_of(package: Package) -> list[tuple[str, str, str]]:
    return [
        (
            spelled(entry["shape"]),
            spelled(entry["config"]),
            f"{entry['speed_up']:.2f}x {entry['baseline']}" if package.gpu else "untimed",
        )
        for entry in package.entries
    ]


def verify_command(change: list[str], proof: str, folder: Path) -> str:
    if os.pathsep in str(folder):
        raise HorusError(f"{folder}: a search path cannot hold `{os.pathsep}`. Choose another folder.")
    return f"horus-rules verify {shlex.join(['--change', shlex.join(change), '--log', proof])}"


def write_files(files: dict[str, str], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise HorusError(f"{folder}: the folder is not empty. Give --output a new one.")
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    except OSError as error:
        raise HorusError(
            f"{folder}: it cannot be written ({error.strerror}). Choose another folder."
        ) from None
