import json
import os
import subprocess
from pathlib import Path

import pytest

from horus_rules.errors import HorusError
from horus_rules.lab.kernels.export import export_untimed
from horus_rules.lab.kernels.tuning import tune
from horus_rules.lab.kernels.wanted import Wanted, as_typed
from horus_rules.render.kernels import tuning_blocks
from tests.costs.configs import config
from tests.test_corpus import DSR1

pytestmark = pytest.mark.kernels

CANDIDATE = """
from dataclasses import dataclass, replace

from . import silu_mul_quant as template

@dataclass
class Config:
    at_most: int

def default_config(shape):
    return Config(32)

def launch(shape, config, **tensors):
    print("mine ran")
    shape = replace(shape, rows=min(shape.rows, config.at_most))
    template.launch(shape, template.default_config(shape), **tensors)
"""


def exported(rig, folder, template, engine, *shapes):
    typed = as_typed(template, shapes)
    return export_untimed(Wanted(typed.template, typed.shapes, engine), rig, folder)


def run(python, *arguments, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run([python, *arguments], cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_from_deepseeks_trace_to_a_package_that_passes_its_test(
    cli_on_the_rig, corpus, torch_python, tmp_path
):
    inputs, folder = (corpus / DSR1, config(tmp_path, "deepseek-r1")), tmp_path / "a package"
    result = cli_on_the_rig("kernels", "export", *inputs, "--rule", "unfused_norm_quant", "-o", folder)
    assert result.exit_code == 0 and "Untimed" in result.stdout
    assert "--log 'horus_norm_scale_quant: calls to the kernel: [1-9]'" in result.stdout

    table = json.loads((folder / "horus_norm_scale_quant/table.json").read_text())
    fields = ("rows", "width", "residual", "group", "keep")
    assert [[entry["shape"][name] for name in fields] for entry in table["entries"]] == [
        [1, 7168, True, 128, True],
        [1, 1536, False, 128, True],
        [1, 7168, False, 128, True],
    ]
    assert "**Untimed.**" in (folder / "README.md").read_text()
    assert "4 passed" in run(torch_python, "-m", "pytest", cwd=folder)


def test_a_candidate_is_judged_at_each_shape_and_is_what_its_package_runs(
    cli_on_the_rig, torch_python, tmp_path
):
    (source := tmp_path / "mine.py").write_text(CANDIDATE)
    folder = tmp_path / "package"
    export = "kernels", "export", "--template", "silu_mul_quant", "--engine", "vllm", "--candidate", source
    result = cli_on_the_rig(*export, "--shape", "rows=2,40 width=128 group=128", "-o", folder)
    assert result.exit_code == 2 and "mine.py fails at rows=40" in result.stderr and not folder.exists()

    assert (
        "at_most=32" in cli_on_the_rig(*export, "--shape", "rows=2 width=128 group=128", "-o", folder).stdout
    )
    output = run(torch_python, "-m", "pytest", "-s", cwd=folder)
    assert "mine ran" in output and "2 passed" in output


def test_the_hooks_take_their_shapes_and_pass_on_the_rest(rig, torch_python, tmp_path):
    packages = [
        exported(
            rig,
            tmp_path / "a",
            "norm_scale_quant",
            "vllm",
            "rows=3 width=256 group=0,128 residual=true,false",
        ),
        exported(rig, tmp_path / "b", "silu_mul_quant", "vllm", "rows=3 width=256 group=128"),
        exported(
            rig,
            tmp_path / "e",
            "decode_attention",
            "vllm",
            "requests=3 context=9 heads=4 kv_heads=2 head_size=8",
        ),
        exported(rig, tmp_path / "c", "topk_topp_sample", "vllm", "rows=3 vocabulary=50"),
        exported(
            rig,
            tmp_path / "d",
            "skinny_gemm",
            "vllm",
            "m=3 n=256 k=256",
            "m=3 n=256 k=256 dtype=fp8 group=0,128",
        ),
    ]
    path = os.pathsep.join(package.folder for package in packages)
    script = Path(__file__).with_name("drive_vllm_hooks.py")
    log = run(torch_python, script, cwd=tmp_path, PYTHONPATH=path, HORUS_KERNELS_REFERENCE="1")
    assert log.count("attached, UNTIMED") == 5
    assert "horus_skinny_gemm: calls to the reference: 1 (0 captured in graphs)" in log


@pytest.mark.parametrize(
    ("template", "engine", "shape", "message"),
    [
        (
            "rope_kv_write",
            "vllm",
            "rows=4 heads=1 kv_heads=1 head_size=8",
            "vLLM has no sound seam for rope_kv",
        ),
        ("skinny_gemm", "sglang", "m=1 n=8 k=8 dtype=fp8", "only for weights that are not FP8"),
        ("skinny_gemm", "vllm", "m=300 n=8 k=8", "skinny_gemm: m 300 is above 256"),
        ("skinny_gemm", "vllm", "m=1 n=8 k=8 dtype=fp4", "dtype must be one of"),
    ],
)
def test_what_cannot_work_is_refused_by_name(rig, tmp_path, template, engine, shape, message):
    with pytest.raises(HorusError, match=message):
        exported(rig, tmp_path / "package", template, engine, shape)
    assert not (tmp_path / "package").exists()


def test_with_no_gpu_nothing_is_timed_or_written(rig, tmp_path):
    if rig.machine.gpu:
        pytest.skip("there is a GPU")
    tuning = tune(
        as_typed("skinny_gemm", ["m=1,2 n=64 k=64"]), rig, tmp_path / "results.json", 60, None, print
    )
    assert [(entry.trials, entry.result) for entry in tuning.entries] == [([], None)] * 2
    assert "cannot be timed" in next(tuning_blocks(tuning, tmp_path)).text
    assert not any(tmp_path.iterdir())
