"""SGLang's stale gauges against the recorder's batches."""

import numpy as np

from horus_rules.graph.table import Table
from horus_rules.graph.vocabulary import Phase
from horus_rules.ingest.server.gauges import correct_gauges


def table(**columns):
    size = len(columns["start"])
    owner = {"server": [0] * size, "replica": [0] * size}
    return Table(**{name: np.array(values) for name, values in (owner | columns).items()})


def stale():
    return table(
        start=[0, 10, 20, 40], end=[10, 20, 30, 50], running=[0] * 4, waiting=[9] * 4, kv_usage=[0.1] * 4
    )


BATCHES = {
    "start": [12, 22],
    "end": [22, 33],
    "phase": [Phase.PREFILL, Phase.DECODE],
    "running": [1, 3],
    "waiting": [5, 4],
    "kv_used": [50, 60],
}


def test_a_sample_takes_the_load_of_the_batch_that_ran():
    samples = stale()
    correct_gauges(samples, table(**BATCHES), 0, 100)
    assert samples.running.tolist() == [0, 3, 3, 0]
    assert samples.waiting.tolist() == [9, 5, 4, 9]
    assert samples.kv_usage.tolist() == [0.1, 0.5, 0.6, 0.1]


def test_several_schedulers_keep_their_gauges():
    samples = stale()
    correct_gauges(samples, table(**BATCHES, replica=[0, 1]), 0, 100)
    assert not samples.running.any()
