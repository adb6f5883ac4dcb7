"""`export` for `moe_gemm`: its tuned tiles, as the file that an engine loads for its own MoE kernel."""

import re
import runpy
from dataclasses import replace
from pathlib import Path

from horus_rules.errors import HorusError
from horus_rules.graph.vocabulary import ENGINE_NAMES
from horus_rules.lab.kernels.export import Package, entries_timed, write_files
from horus_rules.lab.kernels.harness.records import spelled
from horus_rules.lab.kernels.harness.search import MARGIN
from horus_rules.lab.kernels.tuning import Tuning
from horus_rules.resources import KERNELS

_PREFILL = 1024  # tokens


def export_tiles(tuning: Tuning, engine: str, folder: Path) -> Package:
    """An engine takes the nearest count of tokens in the file, so no count can fall back to its own tiles."""
    if tuning.candidate:
        raise HorusError("a candidate's tiles are not those of an engine's kernel. Give --engine none.")
    entries = [entry for entry in entries_timed(tuning, offered=False) if not entry["shape"]["gated"]]
    shapes = [entry["shape"] for entry in entries]
    if len({spelled(shape | {"m": 0}) for shape in shapes}) != 1 or max(s["m"] for s in shapes) < _PREFILL:
        raise HorusError(
            "a tile file serves one layer at every count of tokens. Tune that layer's first multiply alone, "
            f"up to {_PREFILL} tokens or more, as with --set m=1,16,128,1024,4096."
        )
    for entry in entries:
        if entry["speed_up"] < 1 / MARGIN:
            raise HorusError(
                f"the tiles are slower than the baseline at m={entry['shape']['m']}, and a tile file cannot "
                "leave that count out. So none is offered."
            )

    tiles, shape, folder = runpy.run_path(str(KERNELS / "_moe_tiles.py")), shapes[0], folder.absolute()
    change = [f"{tiles['VARIABLES'][engine]}={folder}"]
    log = f"Using .*config.* from {re.escape(str(folder))}"  # a file that is not found is named too
    write_files({}, folder)
    layer = tiles["Layer"](
        shape["experts"], shape["n"] // 2, tuning.machine.gpu, shape["dtype"], shape["group"]
    )
    configs = {entry["shape"]["m"]: entry["config"] for entry in entries}
    path = tiles["write_tiles"](folder, engine, layer, tuning.machine.triton, configs)
    if engine == "sglang" and shape["dtype"] == "fp8" and not shape["group"]:
        # It has a name for each kind of scale.
        tiles["write_tiles"](folder, engine, replace(layer, per_channel=True), tuning.machine.triton, configs)
    replaces = f"the tiles of {ENGINE_NAMES[engine]}'s Triton MoE kernel"
    replaces += ". They were timed on moe_gemm, and not on that"
    return Package(
        str(folder), path.name, tuning.template, engine, replaces, tuning.machine.gpu, entries, change, log
    )
