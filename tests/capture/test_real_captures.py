from pathlib import Path

import pytest

from horus_rules.ingest.records.capture import FORMATS, periods_of

CAPTURES = Path(__file__).parents[2] / "fixtures" / "captures"


def facts(path):
    (reader,) = (each for each in FORMATS if each.recognises(path.read_text()))
    return reader.read(path)[0]


@pytest.mark.parametrize("name", ["vllm", "sglang", "sglang-nsys"])
def test_a_real_engines_metrics_count_the_measured_load_and_not_the_warm_up(name):
    folder = CAPTURES / name
    metrics = facts(folder / "server-0/metrics.jsonl")
    figures = {figure.name: figure.value for figure in metrics.figures}

    assert (figures["prompt_tokens"], figures["generated_tokens"]) == (8 * 24, 8 * 6)
    assert metrics.samples[-1].time > periods_of(folder / "capture.json").measured[1]
    assert facts(folder / "capture.json").engine == name.partition("-")[0]
    assert facts(folder / "server-0/flags.json").effective["device"] == "cpu"
