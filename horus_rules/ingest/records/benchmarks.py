"""Reads the results of load generators, and restates them by `vllm bench serve`'s definitions."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from horus_rules.engines.serving.sglang import NOT_FLAGS
from horus_rules.errors import InputError
from horus_rules.ingest.facts import Benchmark, Facts, MemoryUse, Owner
from horus_rules.ingest.records.documents import RUN_AGAIN, Document, keys_of, read_documents
from horus_rules.ingest.records.figures import ratio
from horus_rules.ingest.records.settings import describe_sglang, flatten
from horus_rules.units import BYTES, MS, SECOND

_SERVING = {"completed", "total_output_tokens", "output_throughput"}
# These come first. With many data-parallel ranks, `server_info` pushes the figures out of the file's head.
_SGLANG_OPENING = {"backend", "dataset_name", "request_rate", "server_info"}
_ONE_BATCH = {"batch_size", "input_len", "output_len", "latency", "output_throughput"}
_AIPERF = {"output_token_throughput", "request_latency", "request_count"}
_OWNERS: dict[str, Owner] = {"weight": "weights", "kvcache": "kv_cache", "graph": "graphs"}


def recognises(head: str) -> bool:
    keys = keys_of(head)
    is_guidellm = "benchmarks" in keys and ('"guidellm_version"' in head or '"generative_benchmark"' in head)
    return (
        is_guidellm
        or ("aiperf_version" in keys and "request_count" in keys)
        or any(keys >= known for known in (_SERVING, _SGLANG_OPENING, _ONE_BATCH, _AIPERF))
    )


def read(path: Path) -> list[Facts]:
    """Records in a row that describe the same server are one `Facts`."""
    servers: list[Facts] = []
    for facts in (facts for record in read_documents(path) for facts in _read_record(record)):
        if servers and replace(servers[-1], benchmarks=[]) == replace(facts, benchmarks=[]):
            servers[-1].benchmarks += facts.benchmarks
        else:
            servers.append(facts)
    for facts in servers:
        if any(run.completed == 0 for run in facts.benchmarks):
            facts.warnings.append("A benchmark here completed no request, so it measured nothing.")
    return servers


def _read_record(record: Document) -> list[Facts]:
    keys = record.fields.keys()
    if keys >= _SERVING:
        return [_serving(record)]
    if keys >= _ONE_BATCH:
        return [_one_batch(record)]
    if "request_count" in keys:
        return [_aiperf(record)]
    if isinstance(runs := record.get("benchmarks"), list) and runs:
        return [_guidellm(Document(record.path, run)) for run in runs]
    raise InputError(record.path, "a record here is not the result of a benchmark", RUN_AGAIN)


def _latencies(record: Document, **names: tuple[str, str]) -> dict[str, Any]:
    """From where the median and the 99th percentile are, in ms. Tools write zero for what they never saw."""
    return {
        f"{statistic}_{latency}": record.whole(name, times=MS) or None
        for latency, pair in names.items()
        for statistic, name in zip(("median", "p99"), pair, strict=True)
    }


def _serving(record: Document) -> Facts:
    completed, failed, sent = record.whole("completed"), record.whole("failed"), record.whole("num_prompts")
    if failed is None and sent is not None and completed is not None:
        failed = max(sent - completed, 0)
    elif failed is None and isinstance(errors := record.get("errors"), list):
        failed = sum(map(bool, errors))
    # SGLang writes `trace` where the dataset's own times are replayed.
    rate = None if record.get("request_rate") == "trace" else record.number("request_rate")
    burstiness = record.number("burstiness")
    run = Benchmark(
        "sglang" if "total_output_tokens_retokenized" in record.fields else "vllm",
        duration=record.whole("duration", times=SECOND),
        completed=completed,
        failed=failed,
        concurrency=record.whole("max_concurrency"),
        input_tokens=record.whole("total_input_tokens"),
        output_tokens=record.whole("total_output_tokens"),
        output_rate=record.number("output_throughput") if completed else None,
        prompts=sent or (None if completed is None else completed + (failed or 0)),
        request_rate=rate,
        burstiness=burstiness if rate and burstiness != 1 else None,
        dataset=record.text("dataset_name"),
        date=record.text("date"),
        is_warm_up=record.get("run_number") == -1,  # of `vllm bench sweep`
        **_latencies(
            record, **{name: (f"median_{name}_ms", f"p99_{name}_ms") for name in ("ttft", "tpot", "itl")}
        ),
    )
    facts = _sglang_server(record.part("server_info"))
    # `vllm bench serve` calls its protocol `vllm` or `openai`, whichever server answers.
    backend = (record.text("backend") or "").partition("-")[0]
    if run.tool == "sglang" and backend in ("vllm", "sglang"):
        facts.engine = facts.engine or backend
    facts.model = facts.model or record.text("model_id")
    facts.benchmarks.append(run)
    if ramp := record.text("ramp_up_strategy"):  # `request_rate` is then unused, and says `inf`
        first, last = (record.number(f"ramp_up_{end}_rps") for end in ("start", "end"))
        facts.warnings.append(
            f"The request rate rose from {first or 0:g} to {last or 0:g} a second ({ramp}), so the figures "
            "are means over a changing load."
        )
    return facts


def _sglang_server(info: Document) -> Facts:
    if "model_path" not in info.fields:
        return Facts()
    state = (*NOT_FLAGS, "max_total_num_tokens", "max_req_input_len")
    facts = Facts("sglang", info.text("version"), kv_tokens=info.whole("max_total_num_tokens"))
    facts.effective = flatten({name: value for name, value in info.fields.items() if name not in state})
    if limit := info.whole("internal_states.0.effective_max_running_requests_per_dp"):
        facts.effective["max_running_requests"] = str(limit)
    for name, owner in _OWNERS.items():
        size = info.get(f"internal_states.0.memory_usage.{name}")
        if isinstance(size, dict):  # graphs, by phase
            size = sum(part for part in size.values() if isinstance(part, int | float))
        if isinstance(size, int | float) and 0 < size < 1e6:
            facts.memory.append(MemoryUse(owner, round(size * BYTES["GiB"])))
    describe_sglang(facts)
    return facts


def _one_batch(record: Document) -> Facts:
    batch, prompt, output = (record.whole(name) or 0 for name in ("batch_size", "input_len", "output_len"))
    # Replies can stop early. Releases that allow that also count what came.
    generated = batch * output if (counted := record.whole("total_output_tokens")) is None else counted
    run = Benchmark(
        "sglang_one_batch",
        duration=record.whole("latency", times=SECOND),
        completed=batch,
        concurrency=batch,
        input_tokens=batch * prompt,
        output_tokens=generated,
        output_rate=ratio(generated, record.number("latency")),  # its own leaves out the prefill
        prompts=batch,
    )
    return Facts("sglang", benchmarks=[run])


def _aiperf(record: Document) -> Facts:
    # Its inter-token latency is a mean for each request, which is TPOT.
    names = {"ttft": "time_to_first_token", "tpot": "inter_token_latency", "itl": "inter_chunk_latency"}
    for name, unit in (*((name, "ms") for name in names.values()), ("benchmark_duration", "sec")):
        if (found := record.text(f"{name}.unit")) not in (None, unit):
            raise InputError(record.path, f"`{name}` is in {found}, where {unit} was expected", RUN_AGAIN)
    failed = record.whole("error_request_count.avg")
    run = Benchmark(
        "aiperf",
        duration=record.whole("benchmark_duration.avg", times=SECOND),
        completed=record.whole("request_count.avg"),
        failed=0 if failed is None and record.get("error_summary") == [] else failed,
        concurrency=record.whole("input_config.loadgen.concurrency"),
        input_tokens=record.whole("total_isl.avg"),
        output_tokens=record.whole("total_osl.avg", "total_output_tokens.avg"),
        output_rate=record.number("output_token_throughput.avg"),
        prompts=record.whole("input_config.loadgen.request_count"),
        request_rate=record.number("input_config.loadgen.request_rate"),
        dataset=record.text("input_config.input.public_dataset"),
        **_latencies(record, **{ours: (f"{name}.p50", f"{name}.p99") for ours, name in names.items()}),
    )
    warnings = ["The benchmark was cancelled before its end."] if record.get("was_cancelled") is True else []
    return Facts(
        model=record.text("input_config.endpoint.model_names.0"), benchmarks=[run], warnings=warnings
    )


def _guidellm(record: Document) -> Facts:
    metrics = record.part("metrics")
    if not metrics.fields:
        raise InputError(record.path, "a benchmark in this report has no metrics", RUN_AGAIN)
    # Its time per output token includes the first, and its inter-token latency is TPOT.
    names = {"ttft": "time_to_first_token_ms.successful", "tpot": "inter_token_latency_ms.successful"}
    one_by_one = record.text("config.strategy.type_", "args.strategy.type_") == "synchronous"
    run = Benchmark(
        "guidellm",
        duration=record.whole("duration", times=SECOND),
        completed=record.whole("metrics.request_totals.successful", "request_totals.successful"),
        failed=record.whole("metrics.request_totals.errored", "request_totals.errored"),
        concurrency=1 if one_by_one else record.whole("config.strategy.streams", "args.strategy.streams"),
        input_tokens=metrics.whole("prompt_token_count.successful.total_sum"),
        output_tokens=metrics.whole("output_token_count.successful.total_sum"),
        output_rate=metrics.number("output_tokens_per_second.successful.mean"),
        request_rate=record.number("config.strategy.rate", "args.strategy.rate"),
        **_latencies(metrics, **{ours: (f"{n}.median", f"{n}.percentiles.p99") for ours, n in names.items()}),
    )
    return Facts(model=record.text("config.backend.model", "worker.backend_model"), benchmarks=[run])
