"""Lines that the engines print only on a GPU, in the wording of vLLM 0.32 and 0.35 and SGLang 1.0.1."""

import json

import pytest

from horus_rules.units import SECOND
from tests.records.reading import figures, memory, read_written
from tests.records.test_server_logs import decode, launch, sglang, vllm

USAGE = (
    "Free memory on device (78.6/79.2 GiB) on startup. Actual usage is 16.0 GiB for consumed memory "
    "(weights + non-torch), 3.5 GiB for peak activation, and 1.0 GiB for CUDAGraph memory."
)


def vllm_start(folder, *messages):
    return read_written(folder, launch() + "".join(map(vllm, messages)))[0]


@pytest.mark.parametrize(
    ("more", "replicas"),
    [
        ("", 4),
        ("'data_parallel_hybrid_lb': False", 4),
        ("'data_parallel_size_local': 2", 4),
        ("'data_parallel_size_local': 2, 'data_parallel_start_rank': 0", 2),
        ("'data_parallel_rank': 0", 1),
    ],
)
def test_replicas_of_a_dense_model_count_though_each_says_that_it_is_alone(tmp_path, more, replicas):
    log = launch(f"'data_parallel_size': 4, {more}", "tensor_parallel_size=2, data_parallel_size=1")
    (facts,) = read_written(tmp_path, log)
    assert (facts.gpus, facts.effective["data_parallel_size"]) == (2 * replicas, str(replicas))


@pytest.mark.parametrize(
    ("more", "gpus"),
    [
        ("", 8),
        ("'data_parallel_rank': 3", 2),
        ("'data_parallel_size_local': 2, 'data_parallel_hybrid_lb': True", 4),
    ],
)
def test_behind_the_users_balancer_a_moe_has_only_its_own_gpus(tmp_path, more, gpus):
    log = launch(f"'data_parallel_size': 4, {more}", "tensor_parallel_size=2, data_parallel_size=4")
    (facts,) = read_written(tmp_path, log)
    assert (facts.gpus, facts.effective["data_parallel_size"]) == (gpus, "4")


def test_compiling_is_added_over_the_parts_of_a_model(tmp_path):
    facts = vllm_start(
        tmp_path,
        "[backbone] torch.compile took 30.00 s in total",
        "[eagle_head] torch.compile and initial profiling/warmup run together took 4.00 s in total",
    )
    assert figures(facts)["compile_time"] == 34 * SECOND


@pytest.mark.parametrize(("state", "activations"), [("enabled", 2.0), ("disabled", 3.5)])
def test_memory_set_aside_for_graphs_is_not_activations(tmp_path, state, activations):
    pool = "CUDA graph pool memory: 1.0 GiB (actual), 1.5 GiB (estimated), difference: 0.5 GiB (50.0%)."
    facts = vllm_start(tmp_path, f"CUDA graph memory profiling is {state} (...).", pool, USAGE)
    assert memory(facts) == {"activations": activations}


def test_an_extensible_cache_has_the_size_measured_after_the_warm_up(tmp_path):
    facts = vllm_start(
        tmp_path,
        "Available KV cache memory: 60.0 GiB",
        USAGE,
        "Memory after warmup: 59.0 GiB free, 0.1 GiB committed to the KV cache, "
        "2.5 GiB kept for transient activations (2.0 GiB allocated at peak, ...",
        "Extended KV cache to 28672 blocks (56.00 GiB).",
    )
    assert memory(facts) == {"kv_cache": 56, "activations": 2.5}


def test_async_scheduling_that_the_executor_cannot_do(tmp_path):
    facts = vllm_start(tmp_path, "Async scheduling will be disabled because it is not supported with ...")
    assert facts.effective["async_scheduling"] == "false"


def test_sglang_pools_and_graphs_under_their_other_names(tmp_path):
    messages = (
        "server_args={'tp_size': 1}",
        "KV Cache VA upper bound. dtype: torch.bfloat16, #tokens: 9, K size: 30.00 GB, V size: 30.00 GB",
        "MiniMax MSA-v1 index KV Cache is allocated. dtype: torch.bfloat16, #tokens: 9, KV size: 1.00 GB",
        "Capture single-CG draft extend end. elapsed=2.00 s, mem usage=0.50 GB, avail mem=60.00 GB.",
        "Post-capture KV sizing: KV cache allocated. dtype: x, #tokens: 8, KV size: 50.00 GB, avail mem=4 GB",
        "Post-capture KV sizing: draft KV cache allocated. dtype: x, #tokens: 8, KV size: 2.00 GB",
    )
    (facts,) = read_written(tmp_path, "".join(map(sglang, messages)))
    assert memory(facts) == {"kv_cache": 53, "graphs": 0.5}


@pytest.mark.parametrize(
    "message",
    [
        "[unified-memory-pool] KVArena allocated: total_bytes=15.00 GB (=16106127360 B), 2 band(s)",
        "Mamba Cache is allocated. max_mamba_cache_size: 9, conv_state size: 1.00GB, ssm_state size: 2.00GB "
        "intermediate_ssm_state_cache size: 4.00GB intermediate_conv_window_cache size: 8.00GB ",
    ],
)
def test_a_hybrid_models_pool_counts_whole(tmp_path, message):
    (facts,) = read_written(tmp_path, sglang("server_args={'tp_size': 1}") + sglang(message))
    assert memory(facts) == {"kv_cache": 15}


def test_weights_that_load_beside_graph_capture_are_not_charged_for_it(tmp_path):
    end = (
        "Load weight end. Committed real weights after CUDA graph capture in 4.00 s "
        "(capture overlap window 50.00 s, startup overlap total 55.00 s)"
    )
    (facts,) = read_written(
        tmp_path, sglang("Load weight begin. avail mem=78.00 GB") + sglang(end, second=55)
    )
    assert figures(facts)["model_load_time"] == 5 * SECOND


def test_hisparse_usage_is_of_the_gpus_pool(tmp_path):
    usage = "#gpu token: 9, gpu token usage: 0.40, #cpu token: 90, cpu token usage: 0.90"
    (facts,) = read_written(tmp_path, decode(usage=usage))
    assert facts.samples[0].kv_usage == 0.4


def test_a_window_pool_named_by_its_length_can_be_the_fullest(tmp_path):
    usage = "#full token: 9, full token usage: 0.20, #window_128 token: 9, window_128 token usage: 0.97"
    (facts,) = read_written(tmp_path, decode(usage=usage))
    assert facts.samples[0].kv_usage == 0.97


def test_a_benchmark_gives_graph_memory_by_phase(tmp_path):
    state = {"memory_usage": {"weight": 15.0, "graph": {"decode": 0.5, "prefill": 1.25}}}
    result = {"completed": 1, "total_output_tokens": 8, "output_throughput": 4.0}
    result["server_info"] = {"model_path": "m", "internal_states": [state]}
    (facts,) = read_written(tmp_path, json.dumps(result))
    assert memory(facts) == {"weights": 15, "graphs": 1.75}


def test_weights_that_leave_no_room_for_a_cache(tmp_path):
    log = sglang("server_args={'tp_size': 1}") + "ValueError: Loaded weights leave no GPU memory for the KV\n"
    assert "Raise the engine's memory share" in read_written(tmp_path, log)[0].warnings[0]
