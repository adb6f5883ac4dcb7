"""The peer's work on one Kineto file. Runs in HTA's own environment: python hta_breakdowns.py FILE"""

import sys
from pathlib import Path

from hta.trace_analysis import TraceAnalysis  # type: ignore[import-not-found]

if __name__ == "__main__":
    trace = Path(sys.argv[1]).resolve()
    analysis = TraceAnalysis(trace_files={0: str(trace)}, trace_dir=str(trace.parent))
    breakdowns = {
        "temporal": analysis.get_temporal_breakdown(visualize=False),
        "overlap": analysis.get_comm_comp_overlap(visualize=False),
        "idle": analysis.get_idle_time_breakdown(visualize=False)[0],
        "kernel": analysis.get_gpu_kernel_breakdown(visualize=False)[1],
    }
    for name, table in breakdowns.items():
        print(f"{name} breakdown\n{table.to_csv()}")
