"""The report's figures for each device and host, which no rule changes."""

import numpy as np

from horus_rules.diagnose import measures
from horus_rules.graph import ledger
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, Table, count_by, reduce_by
from horus_rules.graph.vocabulary import FAMILIES, Phase

_TOP_KERNELS = 5


def devices(graph: Graph) -> list[measures.Device]:
    return [_device(graph, device) for device in np.argsort(graph["devices"].rank).tolist()]


def hosts(graph: Graph) -> list[measures.Host]:
    table, steps = graph["hosts"], graph["steps"]
    return [
        measures.Host(
            pid=None if table.pid[host] == MISSING else table.pid[host],
            name=graph.text(table.name[host]),
            start_ns=table.focus_start[host],
            window_ns=table.window[host],
            steps=_step_counts(steps.phase[steps.host == host]),
        )
        for host in np.unique(steps.host[steps.device == MISSING]).tolist()
    ]


def _device(graph: Graph, device: int) -> measures.Device:
    table, gaps, steps = graph["devices"], graph["gaps"], graph["steps"]
    rows = slice(*np.searchsorted(graph["kernels"].device, [device, device + 1]))
    kernels = graph["kernels"][rows]
    window = table.last[device] - table.first[device]
    time = reduce_by(np.add, kernels.name, kernels.exposed, len(graph.texts))
    count = count_by(kernels.name[kernels.in_focus], len(graph.texts))
    return measures.Device(
        rank=table.rank[device],
        name=graph.text(table.name[device]),
        trace=measures.TraceTotals(
            kernel_count=len(kernels),
            kernel_time_ns=kernels.duration.sum(),
            busy_ns=window - gaps.duration[gaps.device == device].sum(),
            window_ns=window,
        ),
        focus=measures.Focus(
            start_ns=table.focus_start[device],
            window_ns=table.window[device],
            busy_ns=table.busy[device],
            reason=graph.texts[table.focus_reason[device]],
        ),
        ledger_ns=ledger.buckets(graph, device),
        steps=_step_counts(steps.phase[steps.device == device]),
        collectives=_collectives(kernels.only("duration", "wait")[kernels.family == FAMILIES.index("comm")]),
        top_kernels=[
            measures.KernelTotal(
                name=graph.texts[name],
                family=FAMILIES[kernels.family[(kernels.name == name).argmax()]],
                count=count[name],
                time_ns=time[name],
            )
            for name in np.argsort(-time, kind="stable")[:_TOP_KERNELS]
            if time[name]
        ],
    )


def _collectives(sent: Table) -> measures.Collectives:
    matched, time = sent.wait != MISSING, sent.duration.sum()
    transfer = time - sent.wait[matched].sum() if 2 * matched.sum() > len(sent) else None
    return measures.Collectives(count=len(sent), time_ns=time, transfer_ns=transfer)


def _step_counts(phases: Array) -> measures.StepCounts:
    counts = count_by(phases, len(Phase))
    return measures.StepCounts(
        prefill=counts[Phase.PREFILL], decode=counts[Phase.DECODE], mixed=counts[Phase.MIXED]
    )
