import json
import shutil
from importlib import import_module

import torch

from benchmarks.bare_harness import KERNELS, ROOT


def test_a_hook_lies_beneath_compilation_and_capture(rig, tmp_path, monkeypatch):
    # What `export` copies, which itself needs more than torch.
    package = shutil.copytree(ROOT / "horus_rules/lab/kernels/plugin", tmp_path / "exported")
    shutil.copy(KERNELS / "_shared.py", package)
    shutil.copy(KERNELS / "skinny_gemm.py", package)
    described = rig.describe("skinny_gemm", {"m": 4, "n": 1024, "k": 2048})
    entry = {"shape": described["shape"], "config": described["configs"][0]}
    table = {"template": "skinny_gemm", "candidate": False, "gpu": rig.machine.gpu, "entries": [entry]}
    (package / "table.json").write_text(json.dumps(table))
    monkeypatch.syspath_prepend(tmp_path)
    import_module("exported.hooks.multiply").attach()
    calls = import_module("exported.table").calls

    weight = torch.randn(1024, 2048, dtype=torch.bfloat16, device="cuda")
    layer = torch.compile(lambda x: torch.nn.functional.linear(x, weight).relu(), dynamic=True)
    for rows, captured in ((8, 0), (4, 1)):
        x, graph = weight[:rows].clone(), torch.cuda.CUDAGraph()
        layer(x)
        with torch.cuda.graph(graph):
            result = layer(x)
        x.normal_()
        graph.replay()
        assert calls["captured"] == captured
        torch.testing.assert_close(result.float(), (x.float() @ weight.float().T).relu(), atol=0.5, rtol=0.01)
