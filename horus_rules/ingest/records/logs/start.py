"""What is gathered from the log of one start of a server, whichever engine it is."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import replace
from typing import ClassVar, get_args

from horus_rules.ingest.facts import Facts, MemoryUse, Owner
from horus_rules.ingest.records.figures import stated
from horus_rules.ingest.records.logs.lines import Line, Source
from horus_rules.ingest.records.logs.outcome import Outcome
from horus_rules.ingest.records.logs.tallies import Tallies
from horus_rules.masking import mask_text
from horus_rules.units import BYTES, SECOND

_MOST_NOTICES = 1000  # at start-up, and as many again afterwards
_LONGEST_NOTICE = 1000
# Lists, tracebacks and banners, and lines that may hold a prompt.
_NO_NOTICE = re.compile(
    r"\s|$|Route: |Available routes|Traceback|(?:\w+ )?INFO: |"
    r"[\W_]+(?:$|version |model )|Dumping |During handling"
    r"|The above exception|Received request|Receive: |Finish: |Request |Added request|Generated response"
)
# Once a server is up, a line with none of these is passed over. Plain words are far quicker than a pattern.
_TROUBLE = (
    *("warn", "error", "fail", "exception", "fatal", "fault", "crash", "died", "dead", "killed", "timeout"),
    *("shut", "sigterm", "sigquit", "interrupt", "exiting", "retract", "compil", "garbage", "disabl", "fall"),
    *("gc took", "balancedness"),
)
_PARTICULARS = re.compile(r"\{.*|\b[\da-f-]{8,}\b|(?<![A-Za-z_\d])\d[\d.,]*")
_MODEL_CLASS = re.compile(r"(?:Resolved architecture: |Load weight end\..*\btype=)(\w+)")
_GPU_NAME = re.compile(r"device_name=((?:NVIDIA|AMD)_[\w-]+)")
_TIMES = ("model_load_time", "compile_time", "graph_capture_time")


class Start(ABC):
    engine: ClassVar[str]
    signs: ClassVar[re.Pattern[str]]  # how the messages open that only this engine prints

    def __init__(self) -> None:
        self.facts = Facts(self.engine)
        self.outcome = Outcome()
        self.launch: dict[str, int | None] = {}  # when each of the lines that open a start was seen
        # By owner of memory, in GiB, or by figure, in seconds.
        self.amounts: dict[str, dict[Source, float]] = defaultdict(lambda: defaultdict(float))
        self.tallies = Tallies()
        self.late_kernels: set[str] = set()
        self._notices: tuple[dict[str, str], dict[str, str]] = ({}, {})

    @abstractmethod
    def opening(self, line: Line) -> str | None:
        """A name for the line, if it is one that a start prints once as it begins."""

    @abstractmethod
    def read_load(self, line: Line) -> bool:
        """Reads a periodic line, and says whether it was one."""

    @abstractmethod
    def read_setup(self, line: Line) -> bool:
        """Reads any other line, and says whether it was a dump of settings."""

    @abstractmethod
    def conclude(self) -> None:
        """Fills in what follows from the whole log."""

    def is_over_at(self, line: Line) -> bool:
        if (name := self.opening(line)) is None:
            return False
        return self.outcome.ready or self.outcome.ended or self.launch.get(name, line.time) != line.time

    def is_routine(self, line: Line) -> bool:
        if not self.outcome.ready or line.level not in ("", "INFO", "DEBUG"):
            return False
        return not any(map(line.message[:200].lower().__contains__, _TROUBLE))

    def read(self, line: Line) -> None:
        if name := self.opening(line):
            self.launch[name] = line.time
        is_dump = line.time is not None and self.read_setup(line)
        self.outcome.see("its settings" if is_dump else line.message, line.time is not None, line.level)
        if not is_dump:
            self._identify(line.message)
            self.tallies.read(line, self.outcome.ready)
            self.note(line)

    def _identify(self, message: str) -> None:
        """The first model is the one that is served; a draft comes after it."""
        if not self.facts.model_class and (found := _MODEL_CLASS.match(message)):
            self.facts.model_class = found[1]
        # An engine that lacks tuned tiles may borrow another GPU's, but first names the file that it wanted.
        if not self.facts.gpu_name and (found := _GPU_NAME.search(message)):
            self.facts.gpu_name = found[1].replace("_", " ")

    def note(self, line: Line) -> None:
        message, serving = line.message, self.outcome.ready
        notices = self._notices[serving]
        if self.outcome.stopped or len(notices) >= _MOST_NOTICES or line.level == "DEBUG":
            return
        if line.level in ("", "INFO"):  # SGLang prints no level, so its words have had to do
            wanted = line.time is not None and not (serving and line.level)
        else:
            wanted = True
        if wanted and not _NO_NOTICE.match(message):
            message = message[: 2 * _LONGEST_NOTICE]
            notices.setdefault(_PARTICULARS.sub("", message) if serving else message, message)

    def finish(self) -> Facts:
        facts = self.facts
        self.conclude()
        if any(sample.preemptions for sample in facts.samples):
            # Only now is it known that this log reports them, so that silence means none.
            facts.samples = [s if s.preemptions else replace(s, preemptions=0) for s in facts.samples]
        for name in _TIMES:
            facts.figures += stated(**{name: max(self.amounts[name].values(), default=0) * SECOND or None})
        facts.figures += stated(late_compilations=len(self.late_kernels) or None) + self.tallies.figures()
        facts.memory = [use for owner in get_args(Owner) for use in self._memory(owner)]
        messages = (message for notices in self._notices for message in notices.values())
        facts.notices = list(dict.fromkeys(mask_text(message)[:_LONGEST_NOTICE] for message in messages))
        facts.warnings += self.outcome.warnings(saw_launch=bool(self.launch))
        return facts

    def _memory(self, owner: Owner) -> list[MemoryUse]:
        # An engine reports a difference in free memory, which is negative if something else was freed.
        found = {
            source: round(size * BYTES["GiB"]) for source, size in self.amounts[owner].items() if size > 0
        }
        sizes = [size for _, size in sorted(found.items())]
        is_of_each_rank = len({source[:3] for source in found}) == len(sizes) == self.facts.gpus
        if is_of_each_rank and max(sizes) > 1.02 * min(sizes):
            return [MemoryUse(owner, size, rank) for rank, size in enumerate(sizes)]
        # The rank with the least room sets the size of every rank's cache.
        return [MemoryUse(owner, (min if owner in ("unused", "kv_cache") else max)(sizes))] if sizes else []
