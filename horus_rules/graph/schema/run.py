"""The node that stands for the whole input."""

from horus_rules.graph.members import Field, Node
from horus_rules.graph.vocabulary import ENGINES

RUN = Node(
    "Run",
    "run",
    "The input as a whole.",
    Field("engine", "choice", "The serving engine, where the trace shows it.", choices=ENGINES),
    Field("window", "duration", "The devices' focus windows added up; else the hosts'; else the servers'."),
    Field("python_stacks", "bool", "Whether the profiler recorded Python stacks, which slows the host."),
    Field("graph_capture_only", "bool", "Whether the trace shows graphs being captured and no serving."),
    Field("records_gc", "bool", "Whether the recorder was watching for garbage collections."),
    Field("gpus", "count", "The GPUs of all the servers, else those in the traces.", optional=True),
    label="engine",
)
