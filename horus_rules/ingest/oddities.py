"""Warnings about what a graph holds: what makes its figures mean less than they seem to."""

import numpy as np

from horus_rules.engines.source import SourceIndex
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, follow
from horus_rules.graph.vocabulary import SERVING_PHASES, Cause, Phase
from horus_rules.units import SECOND, counted, format_duration, format_share

_HOW_TO_CAPTURE = (
    "vLLM and SGLang run the model in child processes: use `nsys profile --trace=cuda,nvtx "
    "--trace-fork-before-exec=true --cuda-graph-trace=node`, or the engine's /start_profile, and send "
    "requests while it records."
)


def oddities_of_file(graph: Graph) -> list[str]:
    kernels, gaps = graph["kernels"], graph["gaps"]
    found = []
    follows = np.flatnonzero(kernels.previous != MISSING)
    if overlapping := int((kernels.start[follows] < kernels.end[kernels.previous[follows]]).sum()):
        found.append(
            f"{counted(overlapping, 'kernel')} ({format_share(overlapping / len(kernels))}) began before the "
            "one ahead on the stream had ended; shared time counts once."
        )
    if len(cut := gaps.duration[gaps.cause == Cause.CUT]):
        found.append(
            f"{counted(len(cut), 'gap')} ({format_duration(cut.sum())}) with work queued but none "
            "recorded: probably a cut in the trace, or another process on the GPU. Not counted as a loss."
        )
    resumes = follow(graph["calls"].step, gaps.launch[gaps.cause == Cause.NO_REQUESTS])
    steps = graph["steps"]
    decoding = follow(~steps.inferred & (steps.phase != Phase.PREFILL), resumes, False)
    if doubtful := int((decoding & (gaps.duration[gaps.cause == Cause.NO_REQUESTS] >= SECOND)).sum()):
        found.append(
            f"{counted(doubtful, 'wait')} of over a second ended in decoding. Counted as having no requests; "
            "unless this server only decodes, it stalled."
        )
    return found


def oddities_of_traces(graph: Graph, diagnostics: list[str]) -> list[str]:
    devices, notes = graph["devices"], graph.notes
    found = []
    if notes.synthetic:
        found.append("This trace is synthetic: it comes from a simulation, not from a GPU.")
    if not len(devices) and not len(graph["steps"]):
        if any(kind == "kineto" and path in notes.partial for path, kind in notes.inputs):
            return found  # the cut is the cause, and has its own warning
        said = f' Nsight said: "{diagnostics[-1]}"' if diagnostics else ""
        found.append(f"The capture holds no GPU activity, so no trace was judged.{said} {_HOW_TO_CAPTURE}")
    elif not len(devices):
        found.append(
            f"The capture holds no GPU activity, so only the host was judged. On a GPU, {_HOW_TO_CAPTURE}"
        )
    elif notes.graph_capture_only:
        found.append(
            "This is a trace of graph capture, not of serving, so nothing was judged. Check the trace that "
            "the server wrote while it handled requests."
        )
    elif not np.isin(graph["steps"].phase, SERVING_PHASES).any():
        found.append("No prefill or decode steps were found: this may not be a trace of serving.")
    if notes.python_stacks and not notes.graph_capture_only:
        found.append(
            "The profiler recorded Python stacks, which inflates host gaps; findings on them have low "
            "confidence. Capture with stacks off to be sure."
        )
    if len(devices) and devices.first.max() > devices.last.min():
        found.append(
            "Some devices were recorded at different times, yet all are read as ranks of one run. If these "
            "are separate runs, check each by itself."
        )
    return found


def oddities_of_servers(graph: Graph, index: SourceIndex | None) -> list[str]:
    servers = graph["servers"]
    found = []
    if len(set(servers.model.tolist()) - {MISSING}) > 1:
        found.append(
            "The servers run different models, yet are read as one deployment. Check each by itself."
        )
    versions = {text for version in servers.version.tolist() if (text := graph.text(version))}
    if index and graph.notes.engine not in (None, index.engine):
        found.append(f"The source is {index.engine}'s, but the run is {graph.notes.engine}'s.")
    elif (
        index
        and index.engine_version
        and {v.partition("+")[0] for v in versions} - {index.engine_version.partition("+")[0]}
    ):
        found.append(
            f"The source is of version {index.engine_version}, but the server ran "
            f"{', '.join(sorted(versions))}: defaults and lines may differ."
        )
    return found
