"""vLLM as a server."""

from collections.abc import Mapping
from math import prod
from pathlib import PurePath
from typing import Any

from horus_rules.engines.serving.arguments import flatten, given, width
from horus_rules.engines.serving.engine import LOOPBACK, Answers, Description, Engine, Launch, Role, Switches

SPLITS_OF_A_REPLICA = ("tensor", "pipeline", "prefill_context")
# The groups whose fields are flags by their own names, as `max_num_seqs` is.
_PLAIN_GROUPS = ("load_config", "device_config", "observability_config", "lora_config", "parallel_config")
_PLAIN_GROUPS_THAT_WIN = ("cache_config", "scheduler_config", "model_config")
_NOT_FLAGS = ("hf_config", "hf_text_config", "hf_image_processor_config", "model_arch_config")
_ROLES: dict[str, Role] = {"kv_producer": "prefill", "kv_consumer": "decode"}
_ALIASES = {
    "tp": "tensor_parallel_size",
    "pp": "pipeline_parallel_size",
    "dp": "data_parallel_size",
    "ep": "enable_expert_parallel",
    "dcp": "decode_context_parallel_size",
    "pcp": "prefill_context_parallel_size",
    "cc": "compilation_config",
    "sc": "speculative_config",
    "ac": "attention_config",
    "q": "quantization",
    "n": "nnodes",
}


class Vllm(Engine):
    name = "vllm"
    default_port = 8000
    entry_points = (("vllm", "serve"), ("vllm.entrypoints.openai.api_server",))
    aliases = _ALIASES
    variable_prefixes = ("VLLM_",)
    recent_flag = "--profiler-config"
    names_steps_on_request = True
    info_routes = ("/version", "/server_info?config_format=json")
    how_to_show_flags = "start it with VLLM_SERVER_DEV_MODE=1"
    how_to_allow_profiling = (
        "start it with --profiler-config.profiler=torch --profiler-config.torch_profiler_dir=DIR "
        "--profiler-config.torch_profiler_with_stack=false"
    )

    def switches(self, launch: Launch) -> Switches:
        environment = {"VLLM_SERVER_DEV_MODE": "1"}
        config: dict[str, str] = {}
        if launch.profiler == "torch" and launch.legacy:
            environment |= {"VLLM_TORCH_PROFILER_DIR": launch.traces, "VLLM_TORCH_PROFILER_WITH_STACK": "0"}
        elif launch.profiler == "torch":
            config = {
                "profiler": "torch",
                "torch_profiler_dir": launch.traces,
                "torch_profiler_with_stack": "false",
                "torch_profiler_record_shapes": "false",
                "torch_profiler_dump_cuda_time_total": "false",  # a table that is slow to make
                "ignore_frontend": "true",
            }
        elif launch.profiler == "nsys" and launch.has_gpu and not launch.legacy:
            config = {"profiler": "cuda"}  # names the steps through NVTX, and is refused on a CPU
        return Switches([f"--profiler-config.{name}={value}" for name, value in config.items()], environment)

    def loopback(self, requested: Mapping[str, str], scratch: PurePath) -> dict[str, str]:
        return {"VLLM_HOST_IP": LOOPBACK}

    def profile_request(self, launch: Launch) -> dict[str, Any]:
        return {}

    def describe(self, answers: Answers) -> Description:
        release, info = (answers[route] for route in self.info_routes)
        version, config = release.get("version"), info.get("vllm_config")
        if not isinstance(config, dict):
            return Description(version, {})
        flags = flatten({name: value for name, value in config.items() if not _is_plain(name)})
        for group in (*_PLAIN_GROUPS, *_PLAIN_GROUPS_THAT_WIN):
            fields = config.get(group) or {}
            flags |= flatten({name: value for name, value in fields.items() if name not in _NOT_FLAGS})
        return Description(
            version,
            flags | flatten(info.get("vllm_env") or {}),
            model=given(flags, "model"),
            revision=given(flags, "revision"),
            role=role_of(flags),
            gpus=_gpus(flags),
            traces=given(flags, "profiler_config.torch_profiler_dir"),
            records_stacks=flags.get("profiler_config.torch_profiler_with_stack") == "true",
        )


def role_of(flags: Mapping[str, str]) -> Role | None:
    return _ROLES.get(flags.get("kv_transfer_config.kv_role", ""))


def own_replicas(flags: Mapping[str, str]) -> int:
    """Behind the user's own balancer each address holds only its share of the data-parallel ranks."""
    is_shared_out = "true" in (flags.get("data_parallel_external_lb"), flags.get("data_parallel_hybrid_lb"))
    return width(flags, "data_parallel_size_local" if is_shared_out else "data_parallel_size")


def _is_plain(group: str) -> bool:
    return group in _PLAIN_GROUPS or group in _PLAIN_GROUPS_THAT_WIN


def _gpus(flags: Mapping[str, str]) -> int:
    if flags.get("device") == "cpu":
        return 0
    return own_replicas(flags) * prod(width(flags, f"{kind}_parallel_size") for kind in SPLITS_OF_A_REPLICA)
