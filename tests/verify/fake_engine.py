"""An engine whose flags set its speed, its cache and its faults. The standard library only, to start fast.

fake_engine.py vllm|sglang serve MODEL [--max-num-seqs N] [--room TOKENS] [--fault NAME] [the engine's flags]

Each start adds a line to `starts.jsonl`, with its process and a daemon. While a file `hold` has the number
of a start, that start's requests wait. With FAKE_PACKAGE set, `ENGINE.model` gives REPLY_S and FAULT.
"""

import gzip
import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "fixtures"))
import fake_scores

ENGINE, _, MODEL = sys.argv[1:4]
FLAGS = dict(pairwise(sys.argv)) | dict(word.split("=", 1) for word in sys.argv if "=" in word)
FAULT, LIMIT, ROOM = (
    FLAGS.get("--fault"),
    int(FLAGS.get("--max-num-seqs", 4)),
    int(FLAGS.get("--room", 16000)),
)
TRACES, REPLY_S = FLAGS.get("--profiler-config.torch_profiler_dir"), float(os.environ.get("FAKE_REPLY_S", 0))
if os.environ.get("FAKE_PACKAGE"):  # an engine of one module, for patches
    model = __import__(f"{ENGINE}.model").model
    REPLY_S, FAULT = model.REPLY_S, model.FAULT
batch, served = threading.Semaphore(LIMIT), []


def server_info():
    shown = {
        "max_num_seqs": LIMIT,
        "fault": FAULT,
        "seed": FLAGS.get("--seed", 0),
        "name_of_start": os.getpid(),
    }
    if ENGINE == "sglang":
        tokens = min(ROOM, int(FLAGS.get("--max-total-tokens", ROOM)))
        return shown | {"version": "1.0.1", "model_path": MODEL, "max_total_num_tokens": tokens}
    blocks = int(FLAGS.get("--num-gpu-blocks-override", ROOM // 16))
    config = {
        "model_config": {"model": MODEL, "hf_token": os.environ.get("HF_TOKEN")},
        "cache_config": {"num_gpu_blocks": blocks, "block_size": 16},
        "scheduler_config": shown,
    }
    return {"vllm_config": config}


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
        if route == "/stop_profile":
            Path(TRACES, "rank0.trace.json.gz").write_bytes(gzip.compress(b'{"traceEvents": []}'))
        print(route, "after", len(served), "requests")
        return self.answer({"success": True})

    def complete(self, body):
        if FAULT == "die":
            print("torch.OutOfMemoryError: CUDA out of memory")
            os._exit(1)
        while FAULT == "hang" or (Path("hold").exists() and Path("hold").read_text() == str(NUMBER)):
            Path("held").touch()
            time.sleep(0.02)
        with batch:
            time.sleep(REPLY_S)
        served.append(body["max_tokens"])
        usage = {"prompt_tokens": len(body["prompt"]), "completion_tokens": body["max_tokens"]}
        self.answer(f"data: {json.dumps({'choices': [{'text': 'a'}], 'usage': usage})}\n\ndata: [DONE]\n\n")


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
NUMBER = len(Path("starts.jsonl").read_text().splitlines())
if FAULT == "crash":
    sys.exit("vllm: error: unrecognized arguments: --fault")
ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer(("127.0.0.1", int(FLAGS["--port"])), Handler).serve_forever()
