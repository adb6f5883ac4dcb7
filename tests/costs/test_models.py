"""Models and layouts, from configs and flags."""

import pytest
from pytest import approx

from horus_rules.graph.architecture import Layout
from horus_rules.graph.deployment import architecture_of, layout_of
from horus_rules.graph.rows import rows
from horus_rules.ingest.records.models import read_architecture
from tests.costs.configs import config
from tests.records.test_tallies import sglang
from tests.test_servers import log, written
from tests.traces import graph_of


@pytest.mark.parametrize(
    ("name", "billions", "kv_bytes"),
    [
        ("gpt2", 0.124, 36_864),
        ("llama-3-8b", 8.03, 131_072),
        ("qwen2.5-0.5b", 0.494, 12_288),
        ("mixtral-8x7b", 46.7, 131_072),
        ("qwen3-30b-a3b", 30.5, 98_304),
        ("gpt-oss-20b", 20.9, 49_152),
        ("deepseek-r1", 671, 70_272),
    ],
)
def test_published_parameter_counts(tmp_path, name, billions, kv_bytes):
    model = read_architecture(config(tmp_path, name))
    assert sum(part.values for part in model.weights().values()) == approx(billions * 1e9, rel=0.005)
    assert model.kv_bytes() == kv_bytes


def test_what_a_split_does_to_the_cache(tmp_path):
    wide = Layout(tp=16, attention_tp=16)
    assert read_architecture(config(tmp_path, "llama-3-70b")).kv_bytes(1, wide) == 327_680 / 8
    assert read_architecture(config(tmp_path, "deepseek-r1")).kv_bytes(1, wide) == 70_272


def test_windows_and_hybrids_read_less_cache(tmp_path):
    windowed = read_architecture(config(tmp_path, "gpt-oss-20b"))
    assert (windowed.attended(1000), windowed.attention_precision) == (12 * 1000 + 12 * 128, "bf16")
    assert read_architecture(config(tmp_path, "qwen2.5-7b")).sliding_layers == 0
    hybrid = read_architecture(config(tmp_path, "qwen3-8b", full_attention_interval=4))
    assert (hybrid.attention_layers, hybrid.linear_layers) == (9, 27)


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ({"quant_method": "awq", "bits": 4}, ("int4", "bf16")),
        ({"quant_method": "gptq", "bits": 8}, ("int8", "bf16")),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, ("fp4", "fp4")),
        ({"config_groups": {"g": {"weights": {"num_bits": 8, "type": "float"}}}}, ("fp8", "bf16")),
    ],
)
def test_quantised_checkpoints(tmp_path, scheme, expected):
    model = read_architecture(config(tmp_path, "llama-3-8b", quantization_config=scheme))
    assert (model.weight_precision, model.matmul_precision) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            sglang((0, "server_args=ServerArgs(tp_size=8, dp_size=4, enable_dp_attention=True)")),
            (8, 1, 4, 1, 2, 4),
        ),
        (sglang((0, "server_args=ServerArgs(tp_size=2, dp_size=4, ep_size=2)")), (2, 1, 4, 2, 2, 1)),
        (
            log(1, 0, 1.0, arguments=", 'data_parallel_size': 4, 'enable_expert_parallel': True"),
            (1, 1, 4, 4, 1, 4),
        ),
        (log(1, 0, 1.0, arguments=", 'data_parallel_size': 4"), (1, 1, 4, 1, 1, 1)),
    ],
    ids=["sglang-attention", "sglang-replicas", "vllm-experts", "vllm-replicas"],
)
def test_layouts(tmp_path, text, expected):
    assert layout_of(graph_of(written(tmp_path, "log", text)), 0) == Layout(*expected)


def test_flags_change_the_precisions(tmp_path):
    config(tmp_path, "qwen2.5-0.5b")
    written(
        tmp_path, "log", log(1, 0, 1.0, arguments=", 'quantization': 'fp8', 'kv_cache_dtype': 'fp8_e4m3'")
    )
    model = architecture_of(graph_of(tmp_path), 0)
    assert (model.precision, model.weight_precision, model.kv_bytes()) == ("bf16", "fp8", 6144)


def test_a_config_larger_than_what_was_loaded_is_not_used(tmp_path):
    config(tmp_path, "llama-3-8b")
    written(tmp_path, "log", log(1, 0, 1.0))
    graph = graph_of(tmp_path)
    assert architecture_of(graph, 0) is None and "loaded 2 GiB" in graph.notes.warnings[0]


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("vllm-0.24-kv-stress.log", "llama-3-8b"),
        ("vllm-dev-a40-session0.log.gz", "qwen2.5-0.5b"),
        ("vllm-dev-a40-tp4.log", "qwen2.5-7b"),
        ("sglang-2025-llama3-8b.log", "llama-3-8b"),
    ],
)
def test_a_shape_gives_the_bytes_that_real_servers_logged(corpus, tmp_path, file, name):
    graph = graph_of(corpus / "logs" / file)
    (logged,), model, layout = (
        rows(graph, "models"),
        read_architecture(config(tmp_path, name)),
        layout_of(graph, 0),
    )
    assert 0.97 < model.weight_bytes(layout) / logged["gpu_weight_bytes"] <= 1
    assert model.kv_bytes(1, layout) == approx(logged["gpu_kv_bytes_per_token"], rel=0.002)
