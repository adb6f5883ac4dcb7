"""SGLang as a server."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from horus_rules.engines.serving.arguments import flatten, given, width
from horus_rules.engines.serving.engine import LOOPBACK, Answers, Description, Engine, Launch, Role, Switches

NOT_FLAGS = ("internal_states", "launch_command", "startup_time", "status", "version")  # in `/server_info`
_ROLES: dict[str, Role] = {"prefill": "prefill", "decode": "decode"}
_ALIASES = {
    "model": "model_path",
    "tp": "tp_size",
    "tensor_parallel_size": "tp_size",
    "pp": "pp_size",
    "pipeline_parallel_size": "pp_size",
    "dp": "dp_size",
    "data_parallel_size": "dp_size",
    "ep": "ep_size",
    "expert_parallel_size": "ep_size",
    "attention_data_parallel_size": "attn_dp_size",
}


class Sglang(Engine):
    name = "sglang"
    default_port = 30000
    entry_points = (("sglang", "serve"), ("sglang.launch_server",))
    aliases = _ALIASES
    variable_prefixes = ("SGLANG_", "SGL_")
    recent_flag = "--admin-api-key"
    names_steps_on_request = False
    info_routes = ("/server_info", "/get_server_info")  # the second is the older name
    how_to_show_flags = "give its key with --api-key"
    how_to_allow_profiling = "start it with --admin-api-key, and give capture the same as --admin-key"

    def switches(self, launch: Launch) -> Switches:
        switches = Switches(["--enable-metrics"])
        if launch.profiler != "none" and not launch.legacy:
            switches.flags += ["--admin-api-key", launch.admin_key]
        if launch.profiler == "nsys":
            switches.environment = {"SGLANG_ENABLE_NVTX_FORWARD": "1", "SGLANG_ENABLE_NVTX_SCHEDULER": "1"}
        return switches

    def loopback(self, requested: Mapping[str, str], scratch: PurePath) -> dict[str, str]:
        environment = {"SGLANG_HOST_IP": LOOPBACK}
        # Without a file store the scheduler opens a rendezvous port on every interface. Replicas would
        # all meet in the one file, so they keep their ports.
        if width(requested, "dp_size") == 1 and "config" not in requested:
            environment["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = f"file://{scratch / 'rendezvous'}"
        return environment

    def profile_request(self, launch: Launch) -> dict[str, Any]:
        activities = ["CUDA_PROFILER"] if launch.profiler == "nsys" else ["CPU", "GPU"]
        return {
            "output_dir": launch.traces,
            "activities": activities if launch.has_gpu else ["CPU"],
            "with_stack": False,
            "record_shapes": False,
        }

    def describe(self, answers: Answers) -> Description:
        info = next(filter(None, answers.values()), {})
        flags = flatten({name: value for name, value in info.items() if name not in NOT_FLAGS})
        return Description(
            info.get("version"),
            flags,
            model=given(flags, "model_path"),
            revision=given(flags, "revision"),
            role=role_of(flags),
            gpus=0 if flags.get("device") == "cpu" else ranks_of(flags) if flags else None,
        )


def role_of(flags: Mapping[str, str]) -> Role | None:
    return _ROLES.get(flags.get("disaggregation_mode", ""))


def ranks_of(flags: Mapping[str, str]) -> int:
    # Before 1.0, attention data parallelism borrowed `dp_size` and ran inside the tensor-parallel group.
    replicas = 1 if flags.get("enable_dp_attention") == "true" else width(flags, "dp_size")
    return replicas * width(flags, "tp_size") * width(flags, "pp_size")
