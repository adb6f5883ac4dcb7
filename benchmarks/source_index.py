"""`python -m benchmarks.source_index`: flags found, rewrites located and time taken, on published wheels."""

import json
import re
import resource
import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measure import measure
from horus_rules import cache

# Known rewrites: the flag, the file, and a pattern for the site's function, guard, value or log line.
KNOWN = {
    "vllm==0.35.0": {
        "V1 batch limits by GPU": ("max_num_seqs", "engine/arg_utils", "default_max_num_seqs"),
        "V2 throughput mode": ("max_num_seqs", "engine/arg_utils", "performance_mode"),
        "V3 batched all-to-all": ("max_num_batched_tokens", "engine/arg_utils", "FOR_BATCHED_DP"),
        "V4 memory share": ("gpu_memory_utilization", "config/", "extensible"),
        "V5 graph ceiling": ("cudagraph_capture", "config/vllm|platforms/cuda", "defaults.max_decode"),
        "V6 ceiling rounded": ("max_cudagraph_capture_size", "config/vllm", "valid_max_size|Truncating"),
        "V7 breakable graphs": ("BREAKABLE|config.mode", "config/vllm", "breakable"),
        "V8 eager": ("config.mode", "config/vllm", "Enforce eager set"),
        "V9 full graphs lost": ("cudagraph_mode", "config/", "Overriding cudagraph_mode"),
        "V10 DeepEP graphs": ("cudagraph_mode", "config/compilation", "deepep_high_throughput"),
        "V11 weakest rank": ("cudagraph_mode", "dp_utils", ""),
        "V12 async scheduling": ("async_scheduling", "config/vllm", "pooling"),
        "V13 drafting limits": ("max_num_scheduled|max_num_active|max_model_len", "config/vllm", "specul"),
        "V14 custom all-reduce": ("disable_custom_all_reduce", "/custom_all_reduce", "is disabled"),
        "V15 all-reduce size": ("all_?reduce", "all_reduce_utils|cuda_communicator", "size"),
        "V16 MoE tiles": ("", "fused_moe/fused_moe.py", "default MoE config"),
        "V17 attention choice": ("backend", "platforms/cuda", "priority"),
        "V18 hybrid block": ("block_size", "platforms/interface", "Setting attention block size"),
        "V19 hybrid manager": ("disable_hybrid_kv_cache_manager", "config/vllm", "connector|kv_transfer"),
        "V20 DeepGEMM dropped": ("", "config/vllm|marlin_utils_fp8", "disabled DeepGemm|native support"),
        "V21 custom ops": ("custom_ops", "config/vllm", "inductor"),
        "V22 sampling defaults": ("generation_config", "config/model", "have been overridden"),
    },
    "sglang==1.0.1": {
        "S1 chunk by GPU": ("chunked_prefill_size", "memory_hook", "handle_gpu_memory_settings"),
        "S2 running limit": (
            "max_running_requests|max_bs",
            "configurator|memory_hook",
            "estimated|max_running",
        ),
        "S3 speculation limit": ("max_running_requests", "speculative_hook", "reset to 48"),
        "S4 memory share": ("mem_fraction_static", "memory_hook", r"mem_fraction_static is None"),
        "S5 AITER share": ("mem_fraction_static", "_hook", r"0\.85"),
        "S6 attention DP": ("schedule_conservativeness", "parallel_hook", r"0\.3"),
        "S7 attention choice": ("attention_backend", "overrid", "Attention backend not specified"),
        "S8 page size": ("page_size", "overrides", "FlashMLA"),
        "S9 pipeline overlap": ("disable_overlap_schedule", "overrides", "pp_size"),
        "S10 prefill graphs": ("cuda_graph_config", "cuda_graph_hook", "disabling prefill CUDA graph"),
        "S11 graphs removed": ("cuda_graph_config", "moe_hook|attention_hook", "graph is disabled because"),
        "S12 EP follows TP": ("ep_size", "overrides", "tp_size"),
        "S13 draft tokens": ("speculative_num_draft_tokens", "speculative_hook", "is adjusted"),
        "S14 Mamba cap": ("max_running_requests", "kv_cache_configurator", "mamba_cap"),
        "S15 MoE tiles": ("", "fused_moe_triton_config", "Fallback to triton|default MoE"),
        "S16 custom all-reduce": ("disable_custom_all_reduce", "custom_all_reduce_utils", "is disabled"),
        "S17 long queues": ("schedule_policy", "planner", "128|len"),
    },
    "vllm==0.12.0": {},
    "sglang==0.5.5": {},
}
PARSERS = (
    r"vllm/(engine/arg_utils|entrypoints/\w+/cli_args)\.py|sglang/srt/(server_args|arg_groups/fields/\w+)\.py"
)


def download(release: str) -> Path:
    folder = cache.folder().with_name("horus-wheels") / release
    if not any(folder.glob("*.whl")):
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary", ":all:"]
        subprocess.run([*pip, "-d", folder, release], check=True)
    return next(folder.glob("*.whl"))


def counted_flags(wheel: zipfile.ZipFile) -> set[str]:
    """A count by regular expressions, which shares nothing with the index."""
    names: set[str] = set()
    for file in filter(re.compile(PARSERS).fullmatch, wheel.namelist()):
        text = wheel.read(file).decode()
        for options in re.findall(r'add_argument\(((?:\s*"-[\w-]+",?)+)', text):
            names.update(option.replace("-", "_") for option in re.findall(r'"--([\w-]+)"', options))
        if "/fields/" in file or "cli_args" in file:
            annotation = r"A\[" if "/fields/" in file else r"[^\n]* = "
            names.update(re.findall(rf"^    ([a-z]\w*): {annotation}", text, re.MULTILINE))
    return names


def is_true(entry: dict[str, Any], wheel: zipfile.ZipFile) -> bool:
    line = wheel.read(entry["file"]).decode().split("\n")[entry["line"] - 1]
    spellings = "|".join(f'"{option}"' for option in entry["options"]) or "$^"
    return bool(re.search(rf"^\s+{entry['name']}:|{spellings}", line))


def is_located(entries: list[dict[str, Any]], flag: str, file: str, clue: str) -> bool:
    return any(
        re.search(flag, entry["name"])
        and re.search(file, site["file"])
        and re.search(clue, " ".join(str(site[key]) for key in ("function", "guard", "value", "log")))
        for entry in entries
        for site in entry["rewrites"]
    )


def main() -> None:
    for release, known in KNOWN.items():
        path = download(release)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        with TemporaryDirectory() as empty_cache:
            command = [sys.executable, "-m", "horus_rules", "source", "flags", str(path), "--format", "json"]
            run = measure(command, XDG_CACHE_HOME=empty_cache)
        cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        entries = json.loads(run.output)
        with zipfile.ZipFile(path) as wheel:
            expected = counted_flags(wheel)
            found = {e["name"] for e in entries if e["name"] in expected and is_true(e, wheel)}
        print(f"{release}: {len(found)} of {len(expected)} flags at a true line", end="; ")
        print(f"{run.seconds:.1f} s cold, {cpu_seconds:.1f} CPU s; missed {sorted(expected - found)}")
        if known:
            missed = [name for name, clues in known.items() if not is_located(entries, *clues)]
            print(f"  {len(known) - len(missed)} of {len(known)} rewrites; missed {', '.join(missed)}")


if __name__ == "__main__":
    main()
