"""The node that stands for the whole input."""

from horus_rules.graph.members import Field, Node
from horus_rules.graph.vocabulary import ENGINES

RUN = Node(
    "Run",
    "run",
    "The input as a whole.",
    Field("engine", "choice", "The serving engine.", choices=ENGINES, evidence="engine"),
    Field("version", "version", "The engine's release, where all servers have the same.", evidence="version"),
    Field("gpu", "text", "The GPUs' product name, where all have the same.", evidence="gpu_name"),
    Field("has_baseline", "bool", "Whether a second run was given to compare with."),
    Field("window", "duration", "The devices' focus windows added up; else the hosts'; else the servers'."),
    Field("python_stacks", "bool", "Whether the profiler recorded Python stacks, which slows the host."),
    Field("graph_capture_only", "bool", "Whether the trace shows graphs being captured and no serving."),
    Field("records_gc", "bool", "Whether the recorder was watching for garbage collections."),
    Field("gpus", "count", "The GPUs of all the servers, else those in the traces.", optional=True),
    label="engine",
)
