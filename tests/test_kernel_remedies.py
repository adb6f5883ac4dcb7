"""The rules and the kernel templates must agree, though neither imports the other."""

import ast
import re
from importlib.machinery import PathFinder

from fixtures.synthetic import Scenario, simulate, write_config, write_kineto, write_log
from horus_rules.diagnose.pipeline import load_program
from horus_rules.resources import KERNELS
from tests.traces import Trace, asking


def shape_fields(path):
    """Each field's name, and whether it must be given."""
    (shape,) = (node for node in ast.parse(path.read_bytes()).body if getattr(node, "name", "") == "Shape")
    return {node.target.id: node.value is None for node in shape.body if isinstance(node, ast.AnnAssign)}


TEMPLATES = {path.stem: shape_fields(path) for path in KERNELS.glob("[a-z]*.py")}


def test_each_template_is_proposed_with_the_fields_of_its_shape():
    rules = load_program([]).rules
    proposed = [remedy.kernel for rule in rules.values() for remedy in rule.remedies if remedy.kernel]
    assert {kernel.name for kernel in proposed} == TEMPLATES.keys() and len(TEMPLATES) == 9
    for kernel in proposed:
        fields, given = TEMPLATES[kernel.name], kernel.arguments.keys()
        assert given - {"shapes"} <= fields.keys(), kernel.name
        assert "shapes" in given or given >= {name for name in fields if fields[name]}, kernel.name


def test_the_sizes_on_one_gpu_come_from_the_config_and_the_log(tmp_path):
    run = simulate(Scenario(ranks=2, decode_steps=8, layers=2))
    inputs = [*write_kineto(run, tmp_path), write_config(run, tmp_path / "config.json")]
    ask, model = asking(*inputs, write_log(run, tmp_path / "server.log")), run.scenario.shape
    sizes = ask("(heads: gpu_heads(), kv: gpu_kv_heads(), size: model_head_size(), cache: cache_format())")
    assert sizes == {"heads": model.heads / 2, "kv": model.kv_heads / 2, "size": model.head, "cache": "same"}


def test_traces_put_the_templates_kernels_in_their_families(tmp_path):
    families = {
        "_rms_norm_scale_quant": "norm",
        "_silu_mul_quant": "activation",
        "_top_k_summaries": "sampling",
        "_topk_topp_sample": "sampling",
        "_skinny_gemm": "gemm",
        "_gemm_splitk_reduce": "gemm",
        "_decode_attention": "attention",
        "_merge_attn_states": "attention",
        "_moe_sort_pairs": "moe_routing",
        "_moe_gemm": "moe",
        "_fused_rope_store_kv": "kv_write",
    }
    launched = {
        name for path in KERNELS.glob("*.py") for name in re.findall(r" (_\w+)\[.*\]\(", path.read_text())
    }
    assert launched == families.keys()
    trace = Trace()
    for index, name in enumerate(families):
        trace.kernel(name, 1000 + index, 1)
    assert asking(trace.write(tmp_path / "t.json"))("[k.family for k in kernels]") == [*families.values()]


def test_a_checkout_does_not_hide_another_package_named_kernels(tmp_path):
    (tmp_path / "kernels").mkdir()
    (theirs := tmp_path / "kernels/__init__.py").touch()
    assert PathFinder.find_spec("kernels", [str(KERNELS.parent), str(tmp_path)]).origin == str(theirs)
