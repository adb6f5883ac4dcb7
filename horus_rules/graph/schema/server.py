"""The nodes that come from a server's logs, metrics, recorder and source."""

from horus_rules.graph.figures import FIGURES
from horus_rules.graph.members import INTERVAL, Field, Many, Node, One, Unit, in_focus, owned
from horus_rules.graph.vocabulary import ENGINES, KvAction, Owner, Phase, words

_SERVER = One("server", "servers", "The server that it is of.")


def _known(name: str, unit: Unit, doc: str) -> Field:
    return Field(name, unit, doc, optional=True)


def _neighbours(table: str, whose: str) -> list[One]:
    return [One(side, table, f"The {side} one of the same {whose}.") for side in ("next", "previous")]


SERVER = Node(
    "Server",
    "servers",
    "One start of one server: a replica, or the prefill or decode side of a deployment.",
    Field("name", "text", "Its folder in a capture, or its log's name."),
    Field("engine", "choice", "The serving engine.", choices=ENGINES),
    Field("version", "version", "The engine's version."),
    Field("model", "text", "The model that it serves."),
    Field("role", "choice", "Its side, where prefill and decode are apart.", choices=("prefill", "decode")),
    _known("gpus", "count", "The GPUs that it uses."),
    _known("kv_tokens", "count", "The tokens that its KV cache holds."),
    *(
        _known(name, "count", doc)
        for name, doc in (
            ("tp", "Its tensor-parallel size, as the engine's flag gives it. Unknown without its flags."),
            ("pp", "Its pipeline stages."),
            ("dp", "Its data-parallel schedulers."),
            ("ep", "The GPUs that whole experts are spread over; 1 without expert parallelism."),
            ("attention_tp", "The GPUs that split one layer's attention heads."),
            ("attention_dp", "The attention groups, each with its own requests, that share the experts."),
        )
    ),
    Field("replicas", "count", "The schedulers that its samples tell apart, at least 1."),
    Field("window", "duration", "A capture's measured load, else its first busy sample to its last."),
    One("hardware", "hardware", "The kind of GPU that it runs on.", evidence="hardware"),
    One("architecture", "models", "The shape and size of its model.", evidence="model"),
    *in_focus("server", ("samples", "gpu_samples", "batches", "requests", "kv_allocations")),
    *owned("server", ("hosts", "flags", "figures", "memory", "notices", "links"), "Its {}."),
    label="name",
    evidence="server",
)
SAMPLE = Node(
    "Sample",
    "samples",
    "The scheduler's load, from a log line or a scrape of metrics. It stands for the time since the one "
    "before. A log's clock is not the trace's, so its times count from its own first sample.",
    *INTERVAL,
    Field("replica", "count", "Which of the server's schedulers it is from."),
    _known("running", "count", "Requests in the batch."),
    _known("waiting", "count", "Requests in the queue."),
    _known("kv_usage", "share", "The share of the KV cache in use."),
    _known("state_usage", "share", "The share of a hybrid model's Mamba state pool in use, in SGLang."),
    _known("prompt_rate", "number", "Prompt tokens a second."),
    _known("generation_rate", "number", "Generated tokens a second."),
    _known("prefix_hit_rate", "share", "The share of looked-up tokens found in the prefix cache."),
    _known("preemptions", "count", "Preemptions since the sample before."),
    _known("acceptance_length", "number", "Tokens gained for each draft, the bonus token included."),
    Field("mode", "choice", "How the step was launched.", choices=("eager", "graph")),
    Field("held_up", "bool", "Whether a capture's profiler stopped the server. Its load is then unknown."),
    _SERVER,
    *_neighbours("samples", "server and replica"),
    label="mode",
    evidence="samples",
    series=("server", "replica"),
)
GPU_SAMPLE = Node(
    "GpuSample",
    "gpu_samples",
    "One reading of one GPU, from NVML or DCGM.",
    *INTERVAL,
    Field("gpu", "count", "The GPU's index on its machine."),
    _known("utilisation", "share", "The share of time in which any kernel ran."),
    _known("bandwidth_used", "share", "The share of time in which its memory was read or written."),
    _known("memory_used", "bytes", "Memory in use, by all processes."),
    _known("memory_total", "bytes", "Memory in all."),
    _known("sm_clock_mhz", "count", "The SM clock."),
    _known("max_sm_clock_mhz", "count", "The highest SM clock."),
    _known("power_watts", "number", "Power drawn."),
    Field("throttled_by", "text", "Why the clock is held down, joined by commas; empty if it is not."),
    _SERVER,
    *_neighbours("gpu_samples", "server and GPU"),
    label="throttled_by",
    evidence="gpu_samples",
    series=("server", "gpu"),
)
BATCH = Node(
    "Batch",
    "batches",
    "One decision of the scheduler, from when it was made to when its result was handled. The recorder "
    "has all of them, where the trace has only some.",
    *INTERVAL,
    Field("phase", "choice", "What it held.", choices=words(Phase)),
    Field("replica", "count", "Which of the server's recorded schedulers made it, from 0."),
    Field("running", "count", "Requests in it."),
    _known("waiting", "count", "Requests left in the queue."),
    Field("tokens", "count", "Tokens in it."),
    _known("prefill_tokens", "count", "Those of them that are prompt tokens, or computed again."),
    _known("kv_used", "count", "Tokens' worth of KV cache in use."),
    _known("drafted", "count", "Speculative tokens that it verified."),
    _known("accepted", "count", "Those of them that were accepted."),
    _SERVER,
    One("step", "steps", "The step that ran it on the first device or host, if that was traced."),
    Many("requests", "turns", "batch", "The requests in it.", then="request"),
    *owned("batch", ("steps", "turns", "kv_allocations"), "Its {}."),
    *_neighbours("batches", "server and replica"),
    label="phase",
    evidence="recorder",
    series=("server", "replica"),
)
REQUEST = Node(
    "Request",
    "requests",
    "One request, from reaching the scheduler to finishing, or to the end of the recording.",
    Field("name", "text", "The engine's id for it."),
    *INTERVAL,
    Field("finished", "bool", "Whether it ended within the recording."),
    _known("prompt_tokens", "count", "The length of its prompt."),
    _known("cached_tokens", "count", "Those of them that the prefix cache held."),
    _known("output_tokens", "count", "Tokens generated for it."),
    Field("preemptions", "count", "Times that it lost its KV cache."),
    _SERVER,
    Many("batches", "turns", "request", "The batches that it was in.", then="batch"),
    *owned("request", ("turns", "kv_allocations"), "Its {}."),
    label="name",
    evidence="recorder",
)
TURN = Node(
    "Turn",
    "turns",
    "One request's part in one batch.",
    Field("tokens", "count", "The tokens scheduled for it."),
    One("batch", "batches", "The batch."),
    One("request", "requests", "The request."),
    label="tokens",
    evidence="recorder",
)
KV_ALLOCATION = Node(
    "KvAllocation",
    "kv_allocations",
    "One change in who holds KV cache. It is an instant.",
    Field("action", "choice", "What happened.", choices=words(KvAction)),
    _known("tokens", "count", "Tokens' worth of cache."),
    *INTERVAL,
    _SERVER,
    One("request", "requests", "The request that it was for."),
    One("batch", "batches", "The batch that was being scheduled or finished."),
    One("step", "steps", "That batch's step."),
    label="action",
    evidence="recorder",
)
MEMORY = Node(
    "MemoryUse",
    "memory",
    "Who owns one GPU's bytes. `unattributed` is what the server holds beyond what it accounts for.",
    Field("owner", "choice", "The owner.", choices=words(Owner)),
    Field("bytes", "bytes", "How many."),
    _known("rank", "count", "Which GPU. Unknown where it holds for each."),
    _SERVER,
    label="owner",
    evidence="memory",
)
FLAG = Node(
    "Flag",
    "flags",
    "A server's flag or environment variable. As a condition, a value holds unless false, 0 or none.",
    Field("name", "text", "Its field's name, such as `max_num_seqs`, dotted inside a config group."),
    Field("option", "text", "Its main spelling on the command line, by the engine's source."),
    Field("declared", "setting", "The default in the engine's source."),
    Field("requested", "setting", "What the user asked for."),
    Field("effective", "setting", "What the server says that it runs with."),
    _known("number", "number", "The effective value, else the requested one, if it is a number."),
    _SERVER,
    *(
        Many(name, "sites", via, f"The lines that {doc} it.", key="name")
        for name, via, doc in (
            ("declares", "declared", "declare"),
            ("reads", "read", "read"),
            ("rewrites", "rewritten", "rewrite"),
        )
    ),
    *(
        Many(name, "dependencies", via, doc, then=then, evidence="source")
        for name, via, then, doc in (
            ("causes", "effect", "cause", "The other flags that a rewrite of it depends on."),
            ("effects", "cause", "effect", "The other flags with a rewrite that depends on it."),
        )
    ),
    label="name",
    evidence="flags",
)
DEPENDENCY = Node(
    "Dependency",
    "dependencies",
    "Two flags of one server, where the source reads one to decide a rewrite of the other.",
    Field("name", "text", "Both names, as `cause -> effect`."),
    One("cause", "flags", "The flag that is read."),
    One("effect", "flags", "The flag that may be rewritten."),
    label="name",
    evidence="source",
)
SITE = Node(
    "Site",
    "sites",
    "A line of the engine's source that declares, reads or rewrites a flag, or launches a traced kernel.",
    Field("kind", "choice", "Which of those.", choices=("declares", "reads", "rewrites", "launches")),
    Field("name", "text", "The flag or kernel."),
    Field("file", "text", "Its file, within the engine's package."),
    Field("line", "count", "Its line."),
    Field("function", "text", "The function around it."),
    Field("code", "text", "The line's text."),
    Field("guard", "text", "The condition under which it runs."),
    Field("value", "text", "What a rewrite writes."),
    Field("log", "text", "The message logged beside a rewrite."),
    Field("seen", "bool", "Whether a server's log has that message."),
    Many("launches", "kernels", "source", "The kernels that it launched."),
    label="name",
    evidence="source",
)
FIGURE = Node(
    "Figure",
    "figures",
    "One [named number](rules.md#figures). Where files disagree, counters are preferred to a log.",
    Field("name", "text", "Its name.", known=tuple(FIGURES)),
    Field("label", "text", "Which one, where a name has several."),
    Field("value", "number", "Its value, in its unit."),
    Field("unit", "text", "Its unit."),
    _SERVER,
    label="name",
)
NOTICE = Node(
    "Notice",
    "notices",
    "A distinct warning or start-up message in a server's log.",
    Field("text", "text", "The message, without its prefix."),
    _SERVER,
    label="text",
)
LINK = Node(
    "Link",
    "links",
    "The path between two GPUs.",
    Field("gpu", "count", "One GPU's index."),
    Field("peer", "count", "The other's."),
    Field("kind", "text", "As `nvidia-smi topo -m` writes it: NV18, PIX, PXB, PHB, NODE or SYS."),
    _SERVER,
    label="kind",
    evidence="topology",
)
BENCHMARK = Node(
    "Benchmark",
    "benchmarks",
    "One run of a load generator.",
    Field("tool", "text", "What measured it."),
    Field("file", "text", "The file that it is from."),
    _known("length", "duration", "How long it ran."),
    *(_known(name, "count", f"Requests that {name}.") for name in ("completed", "failed")),
    _known("concurrency", "count", "The limit on requests in flight."),
    *(
        _known(f"{side}_tokens", "count", f"The {side} tokens of completed requests.")
        for side in ("input", "output")
    ),
    _known("output_rate", "number", "Output tokens a second."),
    *(
        _known(f"{statistic}_{name}", "duration", f"The {statistic} {meaning}.")
        for name, meaning in (
            ("ttft", "time to the first token"),
            ("tpot", "time for each later token of a request"),
            ("itl", "time between streamed chunks"),
        )
        for statistic in ("median", "p99")
    ),
    _known(
        "shared_prefix_share", "share", "The first-turn prompt tokens that repeat another prompt's start."
    ),
    label="tool",
)
TOTAL = Node(
    "Total",
    "totals",
    "One row of an `nsys stats` summary.",
    Field("kind", "choice", "What it sums.", choices=("kernel", "call")),
    Field("name", "text", "The kernel or call."),
    Field("count", "count", "How often it ran."),
    Field("time", "duration", "Its durations added up."),
    label="name",
)

NODES = (
    SERVER,
    SAMPLE,
    GPU_SAMPLE,
    BATCH,
    REQUEST,
    TURN,
    KV_ALLOCATION,
    MEMORY,
    FLAG,
    DEPENDENCY,
    SITE,
    FIGURE,
    NOTICE,
    LINK,
    BENCHMARK,
    TOTAL,
)
