"""One small good input for each parser: made up, or cut from the captures of real engines."""

import gzip
import json
import re

from tests.conftest import ROOT
from tests.damage.test_carried_logs import CARRIERS
from tests.damage.test_cut_files import serving
from tests.records import test_server_logs as logs
from tests.records.test_metric_dumps import dump
from tests.records.test_tool_outputs import NCCL, RESULT


def captured(pattern, lines=None):
    path = max((ROOT / "fixtures/captures").glob(pattern), key=lambda path: path.stat().st_size)
    return "".join(path.read_text().splitlines(keepends=True)[:lines])


def documented(page):
    return re.search(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


VLLM_LOG = (
    logs.launch("'max_num_seqs': 8", "tensor_parallel_size=2, block_size=16, compilation_config={'mode': 3}")
    + logs.vllm("Model loading took 3.0 GiB and 2.5 seconds", process="Worker_TP1 pid=9")
    + logs.vllm("GPU KV cache size: 12,000 tokens")
    + logs.READY
    + logs.load(more="Preemptions: 4, ")
    + logs.drafts(20, 20, "1.000, 1.000")
    + logs.load(at="03-01 10:00:10")
)
SGLANG_LOG = (
    logs.sglang("server_args=ServerArgs(model_path='m', tp_size=2, dp_size=1, page_size=1)")
    + logs.sglang("Load weight end. elapsed=1.5 s, type=Llama, avail mem=9.5 GB, mem usage=3.0 GB.", " TP0")
    + logs.sglang("max_total_num_tokens=900, chunked_prefill_size=64, max_running_requests=8", " TP0")
    + logs.decode()
    + logs.sglang("Prefill batch. #new-seq: 1, #new-token: 30, #cached-token: 10, token usage: 0.1, ")
    + logs.sglang("KV cache pool is full. Retract requests. #retracted_reqs: 3, #new_tokens_gained: 9")
    + logs.decode(second=2)
)
HISTOGRAM = "".join(
    f"vllm:time_to_first_token_seconds_{series} {value}\n"
    for series, value in (('bucket{le="0.5"}', 3), ('bucket{le="+Inf"}', 4), ("count", 4), ("sum", 1.5))
)
CACHE = 'vllm:cache_config_info{block_size="16",num_gpu_blocks="90"} 1.0\n'
TRACE_HEADER = {
    "deviceProperties": [{"id": 0, "name": "NVIDIA H100"}],
    "distributedInfo": {"rank": 0},
    "baseTimeNanoseconds": 10**18,
}
READING = {
    "time": 10**18,
    "gpu": 0,
    "utilisation": 0.5,
    "memory_used": 9,
    "memory_free": 1,
    "sm_clock_mhz": 9,
}
OURS = {"processes": [{"pid": 1, "bytes": 8, "ours": True}]}

# What `check` takes.
INPUTS = {
    "kineto": lambda: json.dumps(TRACE_HEADER | {"traceEvents": serving()[:160]}).replace("}}, ", "}},\n"),
    "vllm log": lambda: VLLM_LOG,
    "sglang log": lambda: SGLANG_LOG,
    "docker log": lambda: "".join(map(CARRIERS["docker's file"], VLLM_LOG.splitlines())),
    "journal": lambda: "".join(map(CARRIERS["journalctl -o json"], SGLANG_LOG.splitlines())),
    "metrics": lambda: dump(200, 1) + CACHE + dump(500, 4) + HISTOGRAM,
    "metrics table": lambda: (
        "timestamp,num_requests_running,generation_tokens_total\n1770000000,1,1000\n1770000001,2,1040\n"
    ),
    "benchmark": lambda: json.dumps(
        RESULT | {"duration": 2.0, "request_rate": 4, "server_info": {"model_path": "m", "tp_size": 2}}
    ),
    "guidellm": lambda: json.dumps(
        {
            "guidellm_version": "1",
            "benchmarks": [{"duration": 2, "metrics": {"request_totals": {"successful": 3}}}],
        }
    ),
    "topology": lambda: "\tGPU0\tGPU1\tCPU Affinity\nGPU0\t X \tNV4\t0-7\nGPU1\tNV4\t X \t0-7\n",
    "nccl-tests": lambda: NCCL + "  1024 256 float sum -1 9.1 1.00 1.75 0 9.0 1.10 7.00 0\n",
    "nsys stats": lambda: 'Time (%),Total Time (us),Instances,Name\n24.3,1.5,2,"k<1, 2>"\n',
    "ncu": lambda: (
        '"ID","Process ID","Kernel Name","dram__bytes.sum","gpu__time_duration.sum"\n'
        '"","","","Kbyte","usecond"\n"0","1","k","1,000","1"\n'
    ),
    "dcgm": lambda: 'DCGM_FI_DEV_GPU_UTIL{gpu="1"} 90\nDCGM_FI_DEV_FB_USED{gpu="1"} 900\n',
    "dcgmi": lambda: "#Entity   DRAMA   GPUTL\nID\nGPU 1     0.600   50\n",
    "acceptance": lambda: json.dumps({"num_drafts": 10, "accepted_per_position": {"0": 8, "1": 4}}),
    "model config": lambda: captured("vllm/*/config.json"),
    "manifest": lambda: captured("vllm/capture.json"),
    "client timings": lambda: captured("vllm/client.jsonl"),
    "gil": lambda: captured("sglang/*/gil.json"),
    "recording": lambda: captured("vllm/*/recorder/*", 40),
    "flags": lambda: lines(
        {
            "format": "horus-flags",
            "engine": "vllm",
            "engine_version": "1",
            "role": None,
            "effective": {"a": "2"},
        }
    ),
    "scrapes": lambda: lines(
        {"format": "horus-metrics"}, *({"time": 10**18 + n * 10**9, "text": dump(n, n)} for n in (1, 2))
    ),
    "nvml": lambda: lines({"format": "horus-nvml", "gpus": [{"gpu": 0}]}, READING | OURS, READING),
}
PACKED = gzip.compress(VLLM_LOG.encode(), mtime=0)
WORKLOAD = lines(
    {"prompt": "Hello", "max_tokens": 4, "arrival": 0.5, "temperature": 0},
    {"messages": [{"role": "user", "content": "Hi"}], "arrival": 1},
    {"input_length": 8, "output_length": 2, "arrival": 2},
    {"prompt": [1, 2, 3], "arrival": 3},
)
QUESTIONS = lines(
    {"question": "6 * 7?", "answer": "42"},
    {"messages": [{"role": "user", "content": "Which?"}], "choices": ["a", "b"], "answer": 1},
    {"question": "Which?", "choices": {"label": ["A", "B"], "text": ["a", "b"]}, "answerKey": "B"},
)
