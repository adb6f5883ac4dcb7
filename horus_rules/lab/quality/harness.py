"""Runs a task of lm-evaluation-harness against a server, and reads which documents it got right."""

import asyncio
import json
import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from horus_rules.errors import HorusError
from horus_rules.lab.quality.options import Quality
from horus_rules.lab.quality.record import Marks, digest
from horus_rules.masking import Masker

if TYPE_CHECKING:
    from horus_rules.lab.quality.client import Client


async def run_task(client: "Client", quality: Quality, task: str) -> Marks:
    server = client.server
    settings = {
        "model": client.model,
        "base_url": f"{server.url}/v1/completions",
        "tokenizer": server.description.model or client.model,
        "num_concurrent": quality.concurrency,
        "timeout": max(1, round(client.timeout)),
    } | ({"max_length": client.context} if client.context else {})
    with TemporaryDirectory(prefix="horus-lm-eval-") as folder:
        process = await asyncio.create_subprocess_exec(
            *quality.lm_eval_command,
            *("--model", "local-completions", "--tasks", task, "--log_samples", "--output_path", folder),
            *("--model_args", ",".join(f"{key}={value}" for key, value in settings.items())),
            env=os.environ | {"OPENAI_API_KEY": server.api_key or ""},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            _, said = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        files = sorted(Path(folder).rglob("samples_*.jsonl"))
        if process.returncode or not files:
            log = Masker([server.api_key or ""]).text(said.decode(errors="replace"))
            last = log.strip().rpartition("\n")[2][-300:]
            raise HorusError(f"lm-evaluation-harness gave no samples for `{task}`. It ended with: {last}")
        return _marks(task, files)


def _marks(task: str, files: list[Path]) -> Marks:
    """A group's tasks are pooled. A document counts once: the first filter, the first 0-or-1 metric."""
    documents: dict[tuple[str, int, str], bool] = {}
    lucky = 0.0
    for path in files:
        subtask = path.stem.rpartition("_")[0]  # less the time
        samples = [json.loads(line) for line in path.read_bytes().splitlines()]
        samples = [each for each in samples if each.get("filter") == samples[0].get("filter")]
        metrics = samples[0].get("metrics", []) if samples else []
        metric = next((name for name in metrics if all(each[name] in (0, 1) for each in samples)), None)
        if metric is None:
            raise HorusError(f"`{task}` does not mark each document right or wrong. Choose a task that does.")
        documents |= {(subtask, each["doc_id"], each["doc_hash"]): bool(each[metric]) for each in samples}
        lucky += sum(1 / len(each["resps"]) for each in samples if len(each["resps"]) > 1)
    order = sorted(documents)
    right = "".join("01"[documents[key]] for key in order)
    return Marks(name=f"lm-eval {task}", questions=digest(order), right=right, lucky=lucky)
