"""Answers as an engine does and misbehaves on request. The standard library only, so that it starts fast.

fake_engine.py vllm|sglang serve MODEL [--fault NAME] [--pids FILE] [the engine's flags]
"""

import gzip
import json
import os
import signal
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

ENGINE, _, MODEL = sys.argv[1:4]
FLAGS = dict(pairwise(sys.argv)) | dict(word.split("=", 1) for word in sys.argv if "=" in word)
FAULT, RANKS = FLAGS.get("--fault"), int(FLAGS.get("--tensor-parallel-size", 1))
TRACES = FLAGS.get("--profiler-config.torch_profiler_dir") or os.environ.get("VLLM_TORCH_PROFILER_DIR")
state = {"traces": TRACES}


def server_info():
    if ENGINE == "sglang":
        role = FLAGS.get("--disaggregation-mode", "null")
        return {"version": "1.0.1", "model_path": MODEL, "tp_size": RANKS, "disaggregation_mode": role}
    config = {
        "model_config": {"model": MODEL, "hf_token": os.environ.get("HF_TOKEN")},
        "parallel_config": {"tensor_parallel_size": RANKS},
        "scheduler_config": {"max_num_batched_tokens": 2048},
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
        routes = {
            "/health": "",
            "/version": {"version": "0.32.0"},
            "/v1/models": {"data": [{"id": "fake", "owned_by": ENGINE}]},
            "/server_info": server_info(),
            "/metrics": f'{ENGINE}:generation_tokens_total{{model_name="fake"}} {sum(tokens)}\n',
        }
        self.answer(routes.get(self.path.partition("?")[0]))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/v1/completions":
            self.complete(body)
        elif ENGINE == "sglang" and self.headers["Authorization"] != f"Bearer {FLAGS.get('--admin-api-key')}":
            self.answer("", 403)
        elif ENGINE == "vllm" and not TRACES:
            self.answer(None)
        elif self.path == "/start_profile":
            state["traces"] = body.get("output_dir", TRACES)
            print("profiling after", len(tokens), "requests", json.dumps(body))
            self.answer("")
        else:
            Path(state["traces"]).mkdir(parents=True, exist_ok=True)
            trace = json.dumps({"argv": " ".join(sys.argv), "traceEvents": []}).encode()
            for rank in range({"lost-rank": 1, "no-trace": 0}.get(FAULT, RANKS)):
                Path(state["traces"], f"rank{rank}.trace.json.gz").write_bytes(gzip.compress(trace))
            print("profile stopped")
            self.answer("")

    def complete(self, body):
        if FAULT == "refuse":
            return self.answer("the prompt is too long", 400)
        if len(tokens) >= 4 and FAULT == "die":
            print("torch.OutOfMemoryError: CUDA out of memory")
            os._exit(1)
        if len(tokens) >= 4 and FAULT == "hang":
            print("stuck")
            Path(FLAGS["--pids"] + ".stuck").touch()
            time.sleep(600)
        time.sleep(0.01)
        tokens.append(body["max_tokens"])
        usage = {"prompt_tokens": len(body["prompt"]), "completion_tokens": body["max_tokens"]}
        return self.answer(
            f"data: {json.dumps({'choices': [{'text': 'a'}], 'usage': usage})}\n\ndata: [DONE]\n\n"
        )


def leave_a_daemon():
    """Its parent has gone, and it has a session of its own."""
    script = 'setsid sleep 600 >/dev/null 2>&1 & echo "$PPID $!" >> "$0"'
    subprocess.run(["sh", "-c", script, FLAGS["--pids"]], check=True)


tokens = []
signal.signal(signal.SIGTERM, lambda *_: (print("one child failed"), os._exit(1)))
sys.stdout.reconfigure(line_buffering=True)
print("started with", sys.argv, "and", os.environ.get("HF_TOKEN"))
if "--pids" in FLAGS:
    leave_a_daemon()
if FAULT == "old" and "--profiler-config.profiler" in FLAGS:
    sys.exit("vllm: error: unrecognized arguments: --profiler-config {}")
if FAULT == "crash":
    print("WARNING ImportError: an optional part\nValueError: the first cause")
    sys.exit("RuntimeError: Engine core initialization failed")
if FAULT == "never-ready":
    time.sleep(600)
if recordings := os.environ.get("HORUS_RECORDER_OUTPUT"):
    Path(recordings).mkdir(parents=True, exist_ok=True)
    Path(recordings, "fake.recording.jsonl").write_text('{"format": "horus-recorder", "version": 1}\n')
ThreadingHTTPServer(("127.0.0.1", int(FLAGS["--port"])), Handler).serve_forever()
