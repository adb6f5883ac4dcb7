"""Writes the capture folder. Only masked copies go into it, and it lists what it lacks."""

import sqlite3
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec

from horus_rules.errors import InputError
from horus_rules.ingest.records.capture_files import Manifest
from horus_rules.lab.capture.deployment import Deployment
from horus_rules.lab.capture.scrub import copy_masked
from horus_rules.lab.capture.server import Server
from horus_rules.masking import Masker
from horus_rules.units import counted

MANIFEST = "capture.json"
# A report holds the environment and cannot be edited, and the other is a table made from the trace.
_LEFT_OUT = (".nsys-rep", ".qdstrm", "profiler_out.txt")


def create(output: Path | None) -> Path:
    folder = output or Path(time.strftime("capture-%Y%m%d-%H%M%S"))
    try:
        if not folder.is_dir() or any(folder.iterdir()):
            folder.mkdir(parents=True)
        (folder / MANIFEST).touch(exist_ok=False)
    except FileExistsError:
        raise InputError(
            folder, "this exists, and capture overwrites nothing", "Choose another -o."
        ) from None
    except OSError as error:
        raise InputError(folder, f"cannot be written ({error.strerror})", "Choose another -o.") from None
    return folder


def write_manifest(folder: Path, manifest: Manifest, masker: Masker) -> Manifest:
    document = masker.document(msgspec.to_builtins(manifest))
    document |= {"command": masker.command(manifest.command), "added": masker.command(manifest.added)}
    (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    return msgspec.convert(document, Manifest)


def store(deployment: Deployment, server: Server, folder: Path, masker: Masker) -> None:
    for path in sorted(server.staging.rglob("*")):
        if path.is_file() and path.stat().st_size and not path.name.endswith(_LEFT_OUT):
            name = path.relative_to(deployment.scratch)
            try:
                copy_masked(path, folder / name, masker)
            except (InputError, sqlite3.Error) as error:
                cause = error.cause if isinstance(error, InputError) else error
                deployment.manifest.warnings.append(f"{name} was left out: {cause}.")


def index_sources(deployment: Deployment, sources: Mapping[Server, Path], folder: Path) -> None:
    from horus_rules.engines.source import build_index, write_index

    for source in dict.fromkeys(sources.values()):
        servers = [server for server, own in sources.items() if own == source]
        try:
            index = build_index(source)
            for server in servers:
                (folder / server.name).mkdir(exist_ok=True)
                write_index(index, folder / server.name / "source.json.gz")
        except Exception as error:  # whatever it is, it must not cost the run that came before
            for server in servers:
                deployment.lacks("source index", str(error).rstrip(".") or type(error).__name__, server)


def list_gaps(deployment: Deployment, server: Server, folder: Path) -> None:
    options, own = deployment.options, folder / server.name
    traces = [*own.rglob("*.sqlite"), *own.rglob("*trace.json*")]
    ranks = [trace for trace in traces if "async_llm" not in trace.name]
    expected = server.description.gpus or 0
    if options.profiler != "none" and not traces:
        why = "--fetch brought none" if options.fetch else "the profiler wrote none that capture could find"
        deployment.lacks("trace", why, server)
    elif options.profiler == "torch" and len(ranks) < expected:
        why = f"there are {counted(len(ranks), 'file')} for {expected} GPUs"
        deployment.lacks("trace of every rank", why, server)

    unfetched = "no --fetch command brought it"
    if options.command:
        no_recorder, no_log = "the engine did not load the plugin; see its log", "the server printed nothing"
    elif options.start:
        no_recorder, no_log = (
            "the server needs $HORUS_ENV and $HORUS_PLUGIN, and --fetch its folder",
            unfetched,
        )
    else:
        no_recorder, no_log = "it loads only when capture starts the server", unfetched
    no_config = "it was not found beside the model" if options.command else unfetched
    no_source = "the engine's package was not found here; give --engine-source"
    for pattern, what, why in (
        ("*.log", "server log", no_log),
        ("*.recording.jsonl", "recorder output", no_recorder),
        ("config.json", "model config", no_config),
        ("source.json.gz", "source index", no_source if options.source_index else "it was turned off"),
    ):
        if not any(own.rglob(pattern)):
            deployment.lacks(what, why, server)
