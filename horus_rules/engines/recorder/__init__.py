"""Puts the recorder where an engine finds it. `plugin/` runs there, as the package `horus_recorder`."""

import os
from collections.abc import Mapping
from pathlib import Path

from horus_rules.errors import HorusError

NAME = "horus_recorder"
OUTPUT_VARIABLE = "HORUS_RECORDER_OUTPUT"

_METADATA = "Metadata-Version: 2.1\nName: horus-recorder\nVersion: 1\n"
_ENTRY_POINTS = f"""\
[vllm.general_plugins]
{NAME} = {NAME}:record_vllm

[sglang.srt.plugins]
{NAME} = {NAME}:record_sglang
"""


def install(folder: Path, output: Path | str, environment: Mapping[str, str]) -> dict[str, str]:
    """Writes the plugin into `folder`, and returns the variables to add to the server's `environment`.

    `output` is the folder for the recordings, as the server sees it.
    """
    folder = folder.absolute()
    if os.pathsep in str(folder):
        raise HorusError(
            f"{folder}: PYTHONPATH cannot hold a path with `{os.pathsep}`. Choose another folder."
        )
    files = {f"{NAME}/{path.name}": path.read_bytes() for path in Path(__file__).parent.glob("plugin/*.py")}
    files[f"{NAME}-1.dist-info/METADATA"] = _METADATA.encode()
    files[f"{NAME}-1.dist-info/entry_points.txt"] = _ENTRY_POINTS.encode()
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    except OSError as error:
        raise HorusError(
            f"{folder}: the recorder cannot be written there ({error.strerror}). Choose another folder."
        ) from None

    added = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), environment.get("PYTHONPATH")])),
        OUTPUT_VARIABLE: str(output.absolute() if isinstance(output, Path) else output),
    }
    # An empty filter admits no plugin in vLLM, and every plugin in SGLang.
    if "VLLM_PLUGINS" in environment:
        added["VLLM_PLUGINS"] = _admitting_us(environment["VLLM_PLUGINS"])
    if environment.get("SGLANG_PLUGINS"):
        added["SGLANG_PLUGINS"] = _admitting_us(environment["SGLANG_PLUGINS"])
    return added


def _admitting_us(names: str) -> str:
    return ",".join(dict.fromkeys(filter(None, [*names.split(","), NAME])))
