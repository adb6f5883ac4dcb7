"""Compares the load client with `vllm bench serve` on one server: python -m benchmarks.client_agreement.

Both servers need `tools/cpu-engine install vllm`, which provides the other client.
"""

import argparse
import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from fixtures.real_engine import ENGINES
from horus_rules.lab.capture.ports import free_port
from horus_rules.lab.load import Workload, prepare, run_load
from horus_rules.units import MS

ROOT = Path(__file__).resolve().parents[1]
VLLM = ENGINES / "vllm/venv/bin/vllm"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUESTS, CONCURRENCY, INPUT_TOKENS, OUTPUT_TOKENS = 12, 4, 32, 16
# Two tokens a chunk, so that TPOT and ITL cannot pass for each other.
FAKE = ["--first-token-s", "0.2", "--chunk-s", "0.04", "--tokens-per-chunk", "2", "--model", MODEL]
COUNTS = ("completed", "total_input_tokens", "total_output_tokens")
LATENCIES = [(statistic, name) for name in ("ttft", "tpot", "itl") for statistic in ("mean", "median", "p99")]
FIGURES = ("output_throughput", *(f"{statistic}_{name}_ms" for statistic, name in LATENCIES))

Figures = dict[str, float]  # under the names in vLLM's result file


def ours(port: int, seed: int) -> Figures:
    workload = Workload(
        requests=REQUESTS,
        concurrency=CONCURRENCY,
        input_tokens=INPUT_TOKENS,
        output_tokens=OUTPUT_TOKENS,
        seed=seed,
    )
    summary = asyncio.run(run_load([f"127.0.0.1:{port}"], prepare(workload))).summary()
    for warning in summary.warnings:
        print(warning, file=sys.stderr)
    latencies = [getattr(getattr(summary, name), statistic) / MS for statistic, name in LATENCIES]
    totals: list[Any] = [summary.completed, summary.input_tokens, summary.output_tokens, summary.output_rate]
    return dict(zip((*COUNTS, *FIGURES), totals + latencies, strict=True))


def theirs(port: int, seed: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "model": MODEL,
            "port": port,
            "dataset-name": "random",
            "num-prompts": REQUESTS,
            "max-concurrency": CONCURRENCY,
            "random-input-len": INPUT_TOKENS,
            "random-output-len": OUTPUT_TOKENS,
            "seed": seed,
            "result-dir": folder,
            "result-filename": "result.json",
        }
        command = [str(VLLM), "bench", "serve", "--ignore-eos", "--save-result", "--disable-tqdm"]
        command += [f"--{name}={value}" for name, value in options.items()]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"vllm bench serve failed:\n{done.stderr[-2000:]}")
        result = json.loads((Path(folder) / "result.json").read_text())
    return {name: result[name] for name in (*COUNTS, *FIGURES)}


@contextmanager
def serve(kind: str) -> Iterator[int]:
    port = free_port()
    command = {
        "vllm": [str(ROOT / "tools/cpu-engine"), "serve", "vllm", str(port)],
        "fake": [sys.executable, "-m", "fixtures.fake_server", "--port", str(port), *FAKE],
    }[kind]
    with tempfile.NamedTemporaryFile() as log:
        server = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log, start_new_session=True)
        try:
            deadline = time.monotonic() + 900
            while not _is_healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"The server did not start:\n{Path(log.name).read_text()[-2000:]}")
                time.sleep(1)
            yield port
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(20)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def _is_healthy(port: int) -> bool:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def compare(port: int, rounds: int) -> list[tuple[Figures, Figures]]:
    """Each run has prompts of its own, so that none finds another's in the prefix cache."""
    ours(port, seed=0)  # the warm-up
    pairs = []
    for number in range(1, rounds + 1):
        order = (ours, theirs) if number % 2 else (theirs, ours)
        results = {client: client(port, seed=number) for client in order}
        pairs.append((results[ours], results[theirs]))
        print(f"round {number}: {json.dumps(pairs[-1])}", file=sys.stderr)
    return pairs


def table(pairs: list[tuple[Figures, Figures]]) -> str:
    """Means with the deviation between rounds, and the mean difference with its standard error."""
    rows = ["| Figure | horus-rules | `vllm bench serve` | Difference |", "| --- | --- | --- | --- |"]
    for name in (*COUNTS, *FIGURES):
        our, their = ([pair[side][name] for pair in pairs] for side in (0, 1))
        differences = [(a - b) / mean(their) for a, b in zip(our, their, strict=True)]
        spreads = " | ".join(f"{mean(values):.1f} ± {stdev(values):.1f}" for values in (our, their))
        error = stdev(differences) / len(pairs) ** 0.5
        rows.append(f"| `{name}` | {spreads} | {mean(differences):+.1%} ± {error:.1%} |")
    return "\n".join(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", choices=["vllm", "fake"], action="append", help="default: both")
    parser.add_argument("--rounds", type=int, default=6)
    args = parser.parse_args()
    if args.rounds < 2:
        parser.error("a spread needs at least 2 rounds")
    if not VLLM.exists():
        parser.error("run `tools/cpu-engine install vllm` first")
    for kind in args.server or ["vllm", "fake"]:
        with serve(kind) as port:
            print(f"\n{kind}, {args.rounds} rounds\n\n{table(compare(port, args.rounds))}", flush=True)
