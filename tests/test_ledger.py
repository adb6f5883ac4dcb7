"""The ledger against a count of every microsecond."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from horus_rules.diagnose import totals
from tests.traces import ALL_REDUCE, GEMM, NORM, Trace, graph_of

BUCKETS = {GEMM: (0, "gemm"), NORM: (0, "norm"), ALL_REDUCE: (1, "comm"), "Memcpy DtoD": (2, "copy")}
EVENTS = st.lists(
    st.tuples(st.sampled_from(list(BUCKETS)), st.integers(0, 60), st.integers(0, 25), st.integers(0, 1)),
    min_size=1,
    max_size=14,
    unique_by=lambda event: event[1],
)


@given(EVENTS, st.integers(0, 40), st.integers(1, 90))
def test_each_moment_goes_to_one_bucket(tmp_path_factory, events, window_start, window_length):
    trace = Trace()
    for name, start, length, trace.device in events:
        (trace.copy if name.startswith("Memcpy") else trace.kernel)(name, 1000 + start, length)
    origin, last = min(e[1] for e in events), max(e[1] + e[2] for e in events)
    window_start %= max(last - origin, 1)
    window = f"{window_start}us:{window_start + window_length}us" if last > origin else "all"
    devices = totals.devices(graph_of(trace.write(tmp_path_factory.mktemp("t") / "t.json"), window=window))

    for device, index in zip(devices, sorted({e[3] for e in events}), strict=True):
        expected = Counter()
        for moment in range(origin + window_start, min(origin + window_start + window_length, last)):
            running = [
                (BUCKETS[n][0], s, BUCKETS[n][1])
                for n, s, ln, d in events
                if d == index and s <= moment < s + ln
            ]
            expected[min(running)[2] if running else "idle"] += 1000
        found = Counter()
        for bucket, time in device.ledger_ns.items():
            found[bucket.partition(".")[0]] += time
        assert found == expected
        assert found.total() == device.focus.window_ns
