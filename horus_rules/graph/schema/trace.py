"""The nodes that come from a trace."""

from horus_rules.graph.architecture import PRECISIONS
from horus_rules.graph.members import INTERVAL, Field, Many, Node, One, in_focus, owned
from horus_rules.graph.vocabulary import (
    BACKENDS,
    FAMILIES,
    OPS,
    CallKind,
    Cause,
    Direction,
    PauseKind,
    Phase,
    Role,
    SpanKind,
    Stage,
    words,
)

_GPU_WORK = (
    *INTERVAL,
    Field(
        "exposed", "duration", "The time that the ledger gives it: inside the focus window, and not hidden."
    ),
    Field("stream", "count", "The stream that it ran on."),
    One("device", "devices", "The GPU that ran it."),
    One("launch", "calls", "The call that launched it.", evidence="calls"),
    One("step", "steps", "The step that launched it.", evidence="steps"),
)
_GRAPH_NODE = (
    Field("in_graph", "bool", "Whether it ran as part of a graph replay."),
    One("replay", "replays", "The replay that it ran in."),
)
_HOST_EVENT = (
    *INTERVAL,
    Field("thread", "count", "The thread's id, as the trace gives it.", optional=True),
    One("host", "hosts", "The process that it ran in."),
    One("step", "steps", "The step that the host was working on when it began.", evidence="steps"),
)
_KERNEL_TRAITS = (
    Field("backend", "choice", "Whose kernel it is, by `rules/lib/kernel_traits.toml`.", choices=BACKENDS),
    Field("fuses", "choice", "Another family whose work it does too, by that file.", choices=FAMILIES),
    Field("precision", "choice", "What a matrix multiply or attention computes in.", choices=PRECISIONS),
    Field("weight_precision", "choice", "What a matrix multiply's weights are kept in.", choices=PRECISIONS),
)
_PLACE_IN_STEP = (
    Field("stage", "choice", "The part of its step that it belongs to.", choices=words(Stage)),
    Field(
        "layer",
        "count",
        "Its layer in its forward pass on this device, from 0. Inferred.",
        optional=True,
        inferred=True,
    ),
    Field("role", "choice", "What a matrix multiply computes. Inferred.", choices=words(Role), inferred=True),
    Field("critical", "bool", "False only if another stream's work keeps it off its step's critical path."),
    Field(
        "slack", "duration", "How much later it could end without delaying its step. Inferred.", inferred=True
    ),
)
_KERNEL_SIZE = (
    Field("shape", "text", "Its inputs' dimensions, such as `[[16, 4096], [4096, 6144]]`."),
    *(
        Field(name, "count", doc, optional=True, inferred=True)
        for name, doc in (
            ("m", "Rows of a matrix multiply, over all its experts or heads, or of a row-wise kernel."),
            ("n", "Columns of a matrix multiply's result, or a row-wise kernel's width."),
            ("k", "The dimension that a matrix multiply sums over."),
            ("flops", "Arithmetic operations of a matrix multiply or of attention."),
        )
    ),
    Field("bytes", "bytes", "Their least memory traffic: each operand once.", optional=True, inferred=True),
    Field("shape_inferred", "bool", "Whether those were worked out, and not recorded with its operator."),
)
_STEP_SIZE = (
    Field("tokens_inferred", "bool", "Whether `tokens` comes from launch grids, and so may include padding."),
    *(
        Field(name, "count", doc, optional=True, inferred=name in ("padded_tokens", "layers", "draft_passes"))
        for name, doc in (
            ("padded_tokens", "The rows that its kernels ran, by their launch grids."),
            ("kv_tokens", "The sum of its requests' KV lengths, by a detailed range or the recorder."),
            ("attention_pairs", "Pairs of a query and a key that causal attention scores, for one head."),
            ("prefill_tokens", "The part of `tokens` that is prompts."),
            ("prefill_kv_tokens", "The prompts' part of `kv_tokens`."),
            ("prefill_pairs", "The prompts' part of `attention_pairs`."),
            ("layers", "Layers that the served model ran on this device. Inferred."),
            ("draft_passes", "Forward passes of a speculative drafter. Unknown where `layers` is."),
        )
    ),
)
_HOST_TABLES = ("calls", "spans", "pauses")


DEVICE = Node(
    "Device",
    "devices",
    "A GPU that ran anything.",
    Field("rank", "count", "Its rank. No two devices have the same."),
    Field("name", "text", "The GPU's product name."),
    Field("window", "duration", "The length of its focus window."),
    Field("busy", "duration", "The union of kernels, copies, memsets and opaque replays in that window."),
    One("host", "hosts", "The process that launched most of its work."),
    One("hardware", "hardware", "Its ceilings, if a hardware file knows its name.", evidence="hardware"),
    *in_focus("device", ("kernels", "copies", "replays", "gaps", "steps")),
    *in_focus("host", _HOST_TABLES, whose="Its host's", key="host"),
    label="name",
    evidence="gpu",
)
HOST = Node(
    "Host",
    "hosts",
    "A process that the trace recorded.",
    Field("pid", "count", "Its process id.", optional=True),
    Field("name", "text", "Its name."),
    Field("window", "duration", "Its devices' focus window; with no device, its first step to its last."),
    Field("has_gpu", "bool", "Whether the trace holds GPU activity of its launching."),
    One("server", "servers", "The server that it is part of.", evidence="server"),
    Many("devices", "devices", "host", "The GPUs that it drives."),
    *in_focus("host", ("steps", *_HOST_TABLES)),
    label="name",
    evidence="host_activity",
)
KERNEL = Node(
    "Kernel",
    "kernels",
    "One run of a GPU kernel.",
    Field("name", "text", "Its demangled name."),
    Field("family", "choice", "What it is for, by `rules/lib/kernel_families.toml`.", choices=FAMILIES),
    Field("op", "choice", "A finer kind, where that file gives one.", choices=OPS),
    *_KERNEL_TRAITS,
    *_GPU_WORK,
    *_GRAPH_NODE,
    *(Field(f"grid_{axis}", "count", f"Blocks along {axis}.", optional=True) for axis in "xyz"),
    *(Field(f"block_{axis}", "count", f"Threads of a block along {axis}.", optional=True) for axis in "xyz"),
    *_KERNEL_SIZE,
    *_PLACE_IN_STEP,
    Field("in_sampler", "bool", "Whether it runs after a forward pass's last model kernel, in that step."),
    One("source", "sites", "The line that launches it, where only one can.", evidence="source"),
    One("next", "kernels", "The next kernel on its device and stream."),
    One("previous", "kernels", "The previous kernel on its device and stream."),
    Many(
        "peers",
        "kernels",
        "collective",
        "The same collective on the other ranks.",
        key="collective",
        others=True,
        evidence="peers",
    ),
    Field(
        "transfer",
        "duration",
        "A collective's shortest time on any rank. Unknown with no peers.",
        optional=True,
    ),
    Field("wait", "duration", "The rest of its time, spent waiting for a peer.", optional=True),
    Field("late", "bool", "Whether its rank was the last to reach this collective."),
    Field("disturbed", "bool", "Whether it is a collective that the profiler's start may have stretched."),
    label="name",
    evidence="kernels",
    series=("device", "stream"),
)
COPY = Node(
    "Copy",
    "copies",
    "A memory copy or set.",
    Field("name", "text", "What it does, such as `Memcpy HtoD (Pageable -> Device)`."),
    Field("direction", "choice", "Where the bytes go.", choices=words(Direction)),
    Field("bytes", "bytes", "Its size.", optional=True),
    Field("pageable", "bool", "Whether the trace says that the host memory is not pinned."),
    *_GPU_WORK,
    *_GRAPH_NODE,
    label="name",
    evidence="gpu",
)
REPLAY = Node(
    "Replay",
    "replays",
    "One launch of a CUDA or HIP graph, from its first node to its last.",
    Field("name", "text", "`Graph replay`."),
    Field("opaque", "bool", "Whether the trace has it as one interval, with no kernels inside."),
    *_GPU_WORK,
    *owned("replay", ("kernels", "copies"), "The {} inside it."),
    label="name",
    evidence="gpu",
)
GAP = Node(
    "Gap",
    "gaps",
    "Time with nothing on a device. An idle stretch with several causes is several gaps.",
    Field("cause", "choice", "Why; see [the numbers](numbers.md).", choices=words(Cause), evidence="calls"),
    *INTERVAL,
    One("device", "devices", "The GPU that was idle."),
    One("step", "steps", "The step whose work came next.", evidence="steps"),
    One("launch", "calls", "The call that launched that work.", evidence="calls"),
    One("blocker", "calls", "The call that held the host while the queue ran dry.", evidence="calls"),
    One("span", "spans", "The innermost span that the host was in, if the host was late.", evidence="spans"),
    label="cause",
    evidence="gpu",
)
STEP = Node(
    "Step",
    "steps",
    "One scheduler iteration on one device: from the end of the previous step's GPU work to the end of its "
    "own, less any wait for requests. With no device, it is the engine's range on the host.",
    Field("phase", "choice", "What the batch held.", choices=words(Phase)),
    Field("index", "count", "Its place among its device's steps, from 0."),
    Field(
        "tokens", "count", "Tokens in the batch, by the recorder, the range or launch grids.", optional=True
    ),
    Field("running", "count", "Requests in the batch, by the recorder or the range.", optional=True),
    *_STEP_SIZE,
    *(
        Field(name, "count", doc, optional=True, evidence="recorder")
        for name, doc in (
            ("waiting", "Requests left in the queue."),
            ("drafted", "Speculative tokens that it verified."),
            ("accepted", "Those of them that were accepted."),
        )
    ),
    *INTERVAL,
    Field("busy", "duration", "How long its device was busy during it.", optional=True),
    Field("inferred", "bool", "Whether it was found in the kernel stream, with no range to mark it."),
    Field("warm", "bool", "False for the first of each phase among the first three steps."),
    Field("host_duration", "duration", "The length of its range on the host.", optional=True),
    Field(
        "host_gap",
        "duration",
        "With no device: the time since the previous range that ran no operator. Unknown after an idle wait.",
        optional=True,
    ),
    One("device", "devices", "The GPU that ran it."),
    One("host", "hosts", "The process that scheduled it."),
    One("server", "servers", "The server that it is part of.", evidence="server"),
    One("batch", "batches", "The scheduler's decision that it ran.", evidence="recorder"),
    Many("requests", "turns", "batch", "The requests in that batch.", key="batch", then="request"),
    Many("kv_allocations", "kv_allocations", "batch", "That batch's changes to the KV cache.", key="batch"),
    Many("flags", "flags", "server", "Its server's flags.", key="server"),
    One("next", "steps", "The step after it."),
    One("previous", "steps", "The step before it."),
    *owned("step", ("kernels", "copies", "replays", "gaps", *_HOST_TABLES), "All its {}."),
    label="phase",
    evidence="steps",
    series=("device", "host"),
)
CALL = Node(
    "Call",
    "calls",
    "A call to the CUDA or HIP runtime or driver.",
    Field("name", "text", "The function, without its version suffix."),
    Field("kind", "choice", "What it does, by `rules/lib/host_events.toml`.", choices=words(CallKind)),
    *_HOST_EVENT,
    One("parent", "spans", "The innermost span around it.", evidence="spans"),
    One(
        "frame", "spans", "The innermost Python frame around it that is not PyTorch's own.", evidence="spans"
    ),
    *owned("launch", ("kernels", "copies", "replays"), "The {} that it launched."),
    label="name",
    evidence="calls",
)
SPAN = Node(
    "Span",
    "spans",
    "An NVTX range or annotation, an operator, a Python frame, or a record of the profiler's overhead.",
    Field("name", "text", "Its name."),
    Field("kind", "choice", "Which of those it is.", choices=words(SpanKind)),
    Field("shape", "text", "An operator's input dimensions, if recorded."),
    *_HOST_EVENT,
    One("parent", "spans", "The innermost span around it on its thread."),
    Many("children", "spans", "parent", "The spans directly inside it."),
    Many("calls", "calls", "parent", "The calls directly inside it."),
    Many("kernels", "kernels", "span", "The kernels that those calls launched."),
    label="name",
    evidence="spans",
)
PAUSE = Node(
    "Pause",
    "pauses",
    "A span or call during which the host did no serving work.",
    Field("name", "text", "The span's or call's name."),
    Field("kind", "choice", "Why, by `rules/lib/host_events.toml`.", choices=words(PauseKind)),
    *_HOST_EVENT,
    label="name",
)

NODES = (DEVICE, HOST, KERNEL, COPY, REPLAY, GAP, STEP, CALL, SPAN, PAUSE)
