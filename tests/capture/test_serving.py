from pathlib import PurePath

import pytest

from horus_rules.engines.serving import ENGINES, Launch, recognise

VLLM, SGLANG = ENGINES["vllm"], ENGINES["sglang"]


@pytest.mark.parametrize(
    ("command", "engine"),
    [
        ("/opt/bin/vllm serve m", VLLM),
        ("python -m vllm.entrypoints.openai.api_server --model sglang", VLLM),
        ("numactl -N 0 python -m sglang.launch_server --model-path m", SGLANG),
        ("uv run sglang serve m", SGLANG),
        ("tools/cpu-engine serve vllm 8000", VLLM),
        ("./serve.sh", None),
    ],
)
def test_the_engine_is_recognised(command, engine):
    assert recognise(command.split()) is engine


def test_requested_flags_get_their_field_names():
    command = "uv run --frozen vllm serve m -tp 2 --seed -1 --no-async-scheduling --enforce-eager --port=1"
    grouped = ["-cc.cudagraph_mode=NONE", "--speculative-config", '{"method": "ngram", "a": {"b": true}}']
    assert VLLM.requested([*command.split(), *grouped]) == {
        "tensor_parallel_size": "2",
        "seed": "-1",
        "async_scheduling": "false",
        "enforce_eager": "true",
        "port": "1",
        "compilation_config.cudagraph_mode": "NONE",
        "speculative_config.method": "ngram",
        "speculative_config.a.b": "true",
    }


@pytest.mark.parametrize(
    ("more", "gpus"),
    [
        ({}, 16),
        ({"data_parallel_external_lb": True}, 4),
        ({"data_parallel_hybrid_lb": True, "data_parallel_size_local": 2}, 8),
    ],
)
def test_vllm_counts_the_gpus_behind_one_address(more, gpus):
    parallel = {"tensor_parallel_size": 2, "pipeline_parallel_size": 2, "data_parallel_size": 4} | more
    config = {"parallel_config": parallel, "kv_transfer_config": {"kv_role": "kv_producer"}}
    described = VLLM.describe(dict(zip(VLLM.info_routes, [{}, {"vllm_config": config}], strict=True)))
    assert (described.gpus, described.role) == (gpus, "prefill")


@pytest.mark.parametrize(
    ("info", "gpus"),
    [
        ({"tp_size": 2, "pp_size": 2, "dp_size": 2}, 8),
        ({"tp_size": 8, "dp_size": 8, "enable_dp_attention": True}, 8),
        ({"tp_size": 1, "device": "cpu"}, 0),
        ({}, None),
    ],
)
def test_sglang_counts_the_gpus_behind_one_address(info, gpus):
    assert SGLANG.describe({"/server_info": info}).gpus == gpus


def test_stacks_and_shapes_are_off():
    launch = Launch("torch", "/traces", "key")
    assert "--profiler-config.torch_profiler_with_stack=false" in VLLM.switches(launch).flags
    assert {"with_stack": False, "record_shapes": False}.items() <= SGLANG.profile_request(launch).items()


def test_replicas_do_not_share_a_rendezvous_file():
    assert len(SGLANG.loopback({"dp_size": "2"}, PurePath("/s"))) < len(SGLANG.loopback({}, PurePath("/s")))
