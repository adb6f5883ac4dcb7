import shlex

import pytest

from horus_rules.diagnose.experiment import as_arguments
from horus_rules.diagnose.measures import Input
from horus_rules.engines.flags import spell, translate
from horus_rules.engines.serving.arguments import without
from tests.conftest import ROOT
from tests.rule_files import check_own, norms_trace
from tests.test_rule_features import vllm_log


def remedies_of(folder, remedies, *inputs):
    text = f'rule r {{ area kv title "t" when true bound 5% say "x" {remedies} }}'
    report = check_own(folder, text, *inputs)
    return report, {remedy.name: remedy for remedy in report.findings[0].remedies}


@pytest.mark.parametrize(
    ("engine", "flag", "value", "version", "declared", "spelling"),
    [
        ("sglang", "disable_cuda_graph", None, "1.0.1", None, "--disable-decode-cuda-graph"),
        ("sglang", "cuda_graph_max_bs_decode", 64, "0.5.9.post1", None, "--cuda-graph-max-bs 64"),
        ("sglang", "cuda_graph_max_bs", 64, None, None, "--cuda-graph-max-bs 64"),
        ("sglang", "cuda_graph_max_bs_decode", 8, "1.0.1", {"cuda_graph_max_bs"}, "--cuda-graph-max-bs 8"),
        (
            "sglang",
            "enable_flashinfer_allreduce_fusion",
            True,
            "1.0",
            None,
            "--flashinfer-allreduce-fusion-backend auto",
        ),
        (
            "sglang",
            "flashinfer_allreduce_fusion_backend",
            "auto",
            "0.5.5",
            None,
            "--enable-flashinfer-allreduce-fusion",
        ),
        ("sglang", "attn_dp_size", 8, "0.5.5", None, None),
        ("vllm", "attention_backend", "FLASHINFER", "0.10.2", None, "VLLM_ATTENTION_BACKEND=FLASHINFER"),
        ("vllm", "OMP_NUM_THREADS", 1, "0.35.0", {"x"}, "OMP_NUM_THREADS=1"),
        ("vllm", "config.x", "a b", None, {"config"}, "--config.x='a b'"),
        ("vllm", "config.x", 1, None, {"config", "config.y"}, None),
    ],
)
def test_spelling_follows_the_release(engine, flag, value, version, declared, spelling):
    found = translate(engine, flag, value, version, declared)
    assert (found and spell(*found)) == spelling


def test_a_remedy_is_data(tmp_path):
    log = vllm_log(tmp_path, "0.24.0", "{'max_num_seqs': 4, 'enforce_eager': True}")
    report, remedies = remedies_of(
        tmp_path,
        """remedy flags {
          vllm set max_num_seqs = 8 * count(devices) search 8 to 64
          vllm set kv_cache_dtype = "fp8" search ["fp8", "fp8_e5m2"]
          vllm unset enforce_eager
          sglang set other = 1
          answers changed
          watch median_running rises
        }
        remedy code {
          vllm patch "v1/a.py" replace ```
    if {a}:
        b("c")
          ``` with "    pass"
          cost high "{count(devices)} builds."
          rollback "Reinstall."
        }
        remedy template {
          kernel t(shapes: distinct((m: k.stream, t: k.duration) for k in kernels if k.duration < 35us))
        }
        remedy elsewhere { sglang patch "a.py" replace "a" with "b" }""",
        norms_trace(tmp_path / "t.json"),
        log,
    )
    assert list(remedies) == ["flags", "code", "template"]
    flags, code, template = remedies.values()
    limit, dtype, _ = flags.changes
    assert (limit.spelling, limit.search.low, limit.search.high) == ("--max-num-seqs 24", 8, 64)
    assert dtype.search.choices == ["fp8", "fp8_e5m2"]
    assert (flags.cost, flags.answers, flags.rollback) == (
        "low",
        "changed",
        "Restart with --max-num-seqs 4 again, and without --kv-cache-dtype fp8, "
        "and with --enforce-eager again.",
    )
    assert (code.patches[0].old, code.patches[0].new) == ('    if {a}:\n        b("c")', "    pass")
    assert (code.cost, code.cost_note, code.rollback, code.answers) == (
        "high",
        "3 builds.",
        "Reinstall.",
        "unknown",
    )
    assert template.kernel.arguments == {"shapes": [{"m": 7, "t": 10_000}, {"m": 7, "t": 30_000}]}
    init, verify = report.next_experiment.commands
    assert init.endswith(' --command "$SERVER"') and verify == "horus-rules verify --finding r --remedy flags"


def test_a_remedy_for_a_slow_start_gets_no_test_of_throughput(tmp_path):
    text = """rule r { area graphs title "t" when true bound None say "x"
      remedy start { vllm set max_num_seqs = 3  watch model_load_time falls }
      remedy serve { vllm set max_num_seqs = 5  vllm set block_size = 8  vllm unset enforce_eager }
    }"""
    experiment = check_own(
        tmp_path, text, ROOT / "fixtures/captures/vllm/server-0/server.log"
    ).next_experiment
    assert (
        experiment.candidate
        == "The same, with --max-num-seqs 5 and --block-size 8, and without --enforce-eager."
    )


def test_the_engines_source_and_its_flags_decide(tmp_path):
    source = tmp_path / "vllm"
    (source / "engine").mkdir(parents=True)
    (source / "__init__.py").write_text("")
    (source / "engine/arg_utils.py").write_text(
        "class EngineArgs:\n    max_num_seqs: int = 1\n    enable_prefix_caching: bool = True\n"
        "    def add_cli_args(parser):\n"
        "        parser.add_argument('--max-num-seqs')\n"
        "        parser.add_argument('--enable-prefix-caching')\n"
    )
    text = """rule r { area kv title "t" when true bound 5% say "x"
      remedy real { vllm set max_num_seqs = 3 }
      remedy invented { vllm set max_num_seqs = 3  vllm set max_num_sequences = 3 }
      remedy in_effect { vllm set enable_prefix_caching = true }
    }"""
    report = check_own(tmp_path, text, ROOT / "fixtures/captures/vllm", engine_source=source)
    assert [remedy.name for remedy in report.findings[0].remedies] == ["real"]
    assert any("no `max_num_sequences`" in warning for warning in report.warnings)
    assert report.next_experiment.commands == [
        f"horus-rules init {ROOT / 'fixtures/captures/vllm'}",
        "horus-rules verify --finding r --remedy real",
    ]


def test_a_field_of_a_config_group(tmp_path):
    _, remedies = remedies_of(tmp_path, "remedy m { vllm set a_config.b_c.d = true }")
    assert [(c.flag, c.spelling) for c in remedies["m"].changes] == [
        ("a_config.b_c.d", "--a-config.b_c.d=true")
    ]


def test_a_computed_value_is_spelled_as_a_person_would(tmp_path):
    _, remedies = remedies_of(
        tmp_path, "remedy m { vllm set a = 0.1 + 0.2  vllm set b = 9 / 3 search 4 / 2 to 8 }"
    )
    a, b = remedies["m"].changes
    assert (a.spelling, repr(b.value), repr(b.search.low)) == ("--a 0.3", "3", "2")


def test_a_flag_leaves_a_command_with_its_value():
    words = ["vllm", "serve", "--enforce-eager", "-tp", "2", "--a=1", "m", "--no-b", "--c", "3"]
    dropped = {"enforce_eager", "tensor_parallel_size", "a", "b"}
    assert without(words, dropped, {"tp": "tensor_parallel_size"}) == ["vllm", "serve", "m", "--c", "3"]


def test_a_command_names_a_folder_only_if_that_holds_nothing_else(tmp_path):
    ranks = [tmp_path / f"rank-{rank}.json" for rank in range(5)]
    for path in ranks:
        path.touch()
    inputs = [Input(path=str(path), kind="kineto") for path in ranks]
    assert shlex.split(as_arguments(inputs)) == [str(tmp_path)]
    assert shlex.split(as_arguments(inputs[:4])) == [*map(str, ranks[:4])]
