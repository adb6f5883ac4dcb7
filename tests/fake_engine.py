"""An engine whose flags set its speed, its cache and its faults. The standard library only, to start fast.

fake_engine.py vllm|sglang serve MODEL [--max-num-seqs N] [--room TOKENS] [--fault NAME] [the engine's flags]

Each start adds a line to `starts.jsonl`, with its process and a daemon, which `--pids FILE` also lists.
While a file `hold` has the number of a start, that start's requests wait.
With FAKE_PACKAGE set, `ENGINE.model` gives REPLY_S and FAULT.
A fault whose name ends in `-later` begins after four requests.
"""

import gzip
import json
import os
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "fixtures"))
import fake_scores

ENGINE, _, MODEL = sys.argv[1:4]
FLAGS = dict(pairwise(sys.argv)) | dict(word.split("=", 1) for word in sys.argv if "=" in word)
FAULT, LIMIT, ROOM = (
    FLAGS.get("--fault"),
    int(FLAGS.get("--max-num-seqs", 4)),
    int(FLAGS.get("--room", 16000)),
)
TRACES = FLAGS.get("--profiler-config.torch_profiler_dir") or os.environ.get("VLLM_TORCH_PROFILER_DIR")
RANKS, REPLY_S = int(FLAGS.get("--tensor-parallel-size", 1)), float(os.environ.get("FAKE_REPLY_S", 0))
if os.environ.get("FAKE_PACKAGE"):  # an engine of one module, for patches
    model = __import__(f"{ENGINE}.model").model
    REPLY_S, FAULT = model.REPLY_S, model.FAULT
batch, served, profile = threading.Semaphore(LIMIT), [], {"output_dir": TRACES}


def server_info():
    shown = {
        "max_num_seqs": LIMIT,
        "max_num_batched_tokens": 2048,
        "fault": FAULT,
        "seed": FLAGS.get("--seed", 0),
        "name_of_start": os.getpid(),
    }
    if ENGINE == "sglang":
        tokens = min(ROOM, int(FLAGS.get("--max-total-tokens", ROOM)))
        layout = {"tp_size": RANKS, "disaggregation_mode": FLAGS.get("--disaggregation-mode", "null")}
        return shown | layout | {"version": "1.0.1", "model_path": MODEL, "max_total_num_tokens": tokens}
    blocks = int(FLAGS.get("--num-gpu-blocks-override", ROOM // 16))
    config = {
        "model_config": {"model": MODEL, "hf_token": os.environ.get("HF_TOKEN")},
        "cache_config": {"num_gpu_blocks": blocks, "block_size": 16},
        "parallel_config": {"tensor_parallel_size": RANKS},
        "scheduler_config": shown,
        "profiler_config": {"torch_profiler_dir": TRACES},
    }
    return os.environ.get("VLLM_SERVER_DEV_MODE") and {"vllm_config": config}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, body, status=200):
        self.send_response(status if body is not None else 404)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def do_GET(self):
        gauges = {"generation_tokens_total": sum(served), "num_requests_running": LIMIT}
        if clients := int(os.environ.get("FAKE_CLIENTS", "0")):
            gauges |= {"num_requests_waiting": max(clients - LIMIT, 0), "kv_cache_usage_perc": 0.01}
        routes = {
            "/health": "",
            "/version": {"version": "0.32.0"},
            "/v1/models": {"data": [{"id": MODEL, "owned_by": ENGINE}]},
            "/server_info": server_info(),
            "/metrics": "".join(
                f'{ENGINE}:{name}{{model_name="{MODEL}"}} {n}\n' for name, n in gauges.items()
            ),
        }
        self.answer(routes.get(self.path.partition("?")[0]))

    def do_POST(self):
        body, route = (
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            self.path.split("?")[0],
        )
        if reply := fake_scores.answer(ENGINE, route, body, FAULT):
            return self.answer(reply)
        if route == "/v1/completions":
            return self.complete(body)
        if route.endswith("_profile"):
            return self.profile(route, body)
        print(route, "after", len(served), "requests")
        return self.answer({"success": True})

    def profile(self, route, body):
        if ENGINE == "sglang" and self.headers["Authorization"] != f"Bearer {FLAGS.get('--admin-api-key')}":
            return self.answer("", 403)
        if ENGINE == "vllm" and not TRACES:
            return self.answer(None)
        if route == "/start_profile":
            profile.update(body)
            print("profiling after", len(served), "requests", json.dumps(body))
            return self.answer("")
        (folder := Path(profile["output_dir"])).mkdir(parents=True, exist_ok=True)
        trace = json.dumps({"argv": " ".join(sys.argv), "traceEvents": []}).encode()
        for rank in range({"lost-rank": 1, "no-trace": 0}.get(FAULT, RANKS)):
            (folder / f"rank{rank}.trace.json.gz").write_bytes(gzip.compress(trace))
        print("profile stopped")
        return self.answer("")

    def complete(self, body):
        fault = FAULT.removesuffix("-later") if FAULT and len(served) >= 4 else FAULT
        if fault == "refuse":
            return self.answer("the prompt is too long", 400)
        if fault == "die":
            print("torch.OutOfMemoryError: CUDA out of memory")
            os._exit(1)
        while fault == "hang" or (Path("hold").exists() and Path("hold").read_text() == str(NUMBER)):
            Path("held").touch()
            time.sleep(0.02)
        with batch:
            time.sleep(REPLY_S)
        served.append(body["max_tokens"])
        usage = {"prompt_tokens": len(body["prompt"]), "completion_tokens": body["max_tokens"]}
        return self.answer(
            f"data: {json.dumps({'choices': [{'text': 'a'}], 'usage': usage})}\n\ndata: [DONE]\n\n"
        )


signal.signal(signal.SIGTERM, lambda *_: (print("one child failed"), os._exit(1)))
sys.stdout.reconfigure(line_buffering=True)
print("started with", sys.argv, os.environ.get("HF_TOKEN"), os.environ.get("FAKE_SAYS", ""))
daemon = subprocess.check_output(["sh", "-c", "setsid sleep 600 >/dev/null 2>&1 & echo $!"])
with Path("starts.jsonl").open("a+") as starts:
    start = {
        "pids": [os.getpid(), int(daemon)],
        "argv": sys.argv,
        "env": {name: os.environ.get(name) for name in ("PYTHONPATH", "OMP_NUM_THREADS")},
        "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
    }
    print(json.dumps(start), file=starts, flush=True)
if "--pids" in FLAGS:
    with Path(FLAGS["--pids"]).open("a") as pids:
        print(*start["pids"], file=pids)
NUMBER = len(Path("starts.jsonl").read_text().splitlines())
if FAULT == "crash":
    sys.exit("vllm: error: unrecognized arguments: --fault")
if FAULT == "old" and "--profiler-config.profiler" in FLAGS:
    sys.exit("vllm: error: unrecognized arguments: --profiler-config {}")
if FAULT == "raise":
    print("WARNING ImportError: an optional part\nValueError: the first cause")
    sys.exit("RuntimeError: Engine core initialization failed")
if FAULT == "never-ready":
    time.sleep(600)
if recordings := os.environ.get("HORUS_RECORDER_OUTPUT"):
    Path(recordings).mkdir(parents=True, exist_ok=True)
    header = {"format": "horus-recorder", "version": 1, "engine": ENGINE, "pid": os.getpid(), "host": "fake"}
    Path(recordings, "fake.recording.jsonl").write_text(json.dumps(header) + "\n")
ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer(("127.0.0.1", int(FLAGS["--port"])), Handler).serve_forever()
