"""Reads how GPUs are joined: the matrix of `nvidia-smi topo -m`, and the output of nccl-tests."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from horus_rules.errors import InputError
from horus_rules.ingest.facts import Facts, Link
from horus_rules.ingest.records.figures import stated
from horus_rules.ingest.records.text import is_json, plain, read_text
from horus_rules.units import BYTES

_GPU_ROW = re.compile(r"^[ \t]*GPU(\d+)((?:[ \t]+(?:X|NV\d+|PIX|PXB|PHB|NODE|SYS|SOC|C2C)\b)+)", re.MULTILINE)
# A pasted header may keep the tail of the code that underlined it.
_GPU_HEADER = re.compile(
    r"^[ \t]*(?:\[4m)?(GPU0(?:[ \t]+GPU\d+)*)(?=[ \t]+(?:[A-Za-z]\w{3,}|CPU)|\s*$)", re.MULTILINE
)
_NCCL_HEADER = re.compile(r"#\s+size\s+count\s+type\b.*\bbusbw\b.*")
_NCCL_ROW = re.compile(r"(?:^|: |\s)(\d+\s+\d+\s+[a-z]\w+\s.*)")


def recognises_topology(head: str) -> bool:
    text = plain(head)
    return not is_json(head) and bool(_GPU_HEADER.search(text) and _GPU_ROW.search(text))


def read_topology(path: Path) -> list[Facts]:
    """Each pair is given in both directions."""
    text = read_text(path)
    header = _GPU_HEADER.search(text)
    gpus = [int(number) for number in re.findall(r"\d+", header[1])] if header else []
    rows = {int(gpu): kinds.split() for gpu, kinds in reversed(_GPU_ROW.findall(text))}
    if not gpus or any(len(rows.get(gpu, ())) < len(gpus) for gpu in gpus):
        raise InputError(
            path, "the matrix of GPUs is incomplete", "Save all that `nvidia-smi topo -m` prints."
        )
    links = [
        Link(gpu, peer, kind)
        for gpu in gpus
        for peer, kind in zip(gpus, rows[gpu], strict=False)
        if gpu != peer
    ]
    return [Facts(links=links)]


@dataclass
class _Test:
    name: str
    ranks: set[str]
    columns: list[str]
    bandwidths: dict[int, float] = field(default_factory=dict)  # by message size


def recognises_nccl(head: str) -> bool:
    return not is_json(head) and bool(_NCCL_HEADER.search(head))


def read_nccl(path: Path) -> list[Facts]:
    text = read_text(path)
    if not (tests := [test for test in _tests(text) if test.bandwidths]):
        raise InputError(
            path, "nccl-tests measured nothing here", "Run it again with NCCL_DEBUG=WARN to see why."
        )
    # All-reduce is what tensor parallelism runs.
    test = next((test for test in tests if test.name == "all_reduce"), tests[0])
    facts = Facts()
    for size, bandwidth in test.bandwidths.items():
        facts.figures += stated(str(size), bus_bandwidth=bandwidth)
    facts.figures += stated(
        peak_bus_bandwidth=max(test.bandwidths.values()), collective_ranks=len(test.ranks) or None
    )
    if test.name not in ("", "all_reduce"):
        facts.warnings.append(f"There is no all-reduce test here, so bus bandwidth is that of {test.name}.")
    elif (alike := sum(other.name == test.name for other in tests)) > 1:
        facts.warnings.append(f"Bus bandwidth is from the first of {alike} runs in this file.")
    if re.search(r"Out of bounds values\s*: \d+ FAILED", text):
        facts.warnings.append("nccl-tests got wrong results, which points to faulty hardware or drivers.")
    return [facts]


def _tests(text: str) -> list[_Test]:
    tests: list[_Test] = []
    name, ranks = "", set[str]()
    for line in text.split("\n"):
        if found := re.search(r"Collective test starting: (\w+?)(?:_perf\w*)?\s*$", line):
            name = found[1]
        elif found := re.search(r"#\s+Rank\s+(\d+)", line):
            ranks.add(found[1])
        elif found := _NCCL_HEADER.search(line):
            tests.append(_Test(name, ranks, found[0].split()[1:]))
            name, ranks = "", set()
        elif tests and "#" not in line and (found := _NCCL_ROW.search(line)):
            columns, cells = tests[-1].columns, found[1].split()
            # Old releases leave `redop` and `root` blank, so the columns are counted from the right.
            at = columns.index("busbw") - len(columns)
            whole = len(cells) >= len(columns) - sum(column in ("redop", "root") for column in columns)
            aligned = len(cells) == len(columns) or (cells[3:4] != [] and re.fullmatch(r"[\d.]+", cells[3]))
            if whole and aligned and int(cells[0]) and re.fullmatch(r"\d+\.\d+", cells[at]):
                tests[-1].bandwidths.setdefault(int(cells[0]), float(cells[at]) * BYTES["GB"])
    return tests
