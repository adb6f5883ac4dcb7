import gzip

import pytest

from fixtures.synthetic import Fault, Scenario, simulate, write_recording
from horus_rules.errors import InputError
from horus_rules.ingest.readers.recording import ALLOCATE, FREE, read_recording, recognises


@pytest.fixture
def path(tmp_path):
    return write_recording(simulate(Scenario(decode_steps=8, layers=2)), tmp_path)[0]


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_a_synthetic_recording_tells_of_its_run(engine, tmp_path):
    run = simulate(Scenario(engine=engine, fault=Fault.GC_PAUSES, ranks=2, layers=2, idle_server=True))
    scheduler, *others = map(read_recording, write_recording(run, tmp_path))
    steps, kv = scheduler.steps, scheduler.kv
    assert steps.tokens.tolist() == [step.batch.tokens for step in run.schedule]
    assert steps.running.tolist() == [step.batch.requests for step in run.schedule]
    assert scheduler.requests.output_tokens.sum() == steps.running.sum()
    assert scheduler.requests.prompt_tokens.sum() == steps.prefill_tokens.sum()
    assert kv.tokens[kv.action == ALLOCATE].sum() == kv.tokens[kv.action == FREE].sum() > steps.kv_used.max()
    assert not any(len(other.steps) for other in others)
    assert len(others[-1].pauses) in (3, 4)


def test_a_file_cut_anywhere_gives_what_came_before(path):
    whole, content = read_recording(path), path.read_bytes()
    for length in range(content.index(b"\n") + 1, len(content), 97):
        path.write_bytes(content[:length])
        tokens = read_recording(path).steps.tokens.tolist()
        assert tokens == whole.steps.tokens[: len(tokens)].tolist()
    assert len(tokens) == len(whole.steps)


def test_it_is_recognised_and_may_be_gzipped(path):
    assert recognises(path.read_text())
    assert not recognises('{"format": "other", "note": "horus-recorder"}')
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert len(read_recording(path).steps) == 10


def test_a_newer_version_is_refused(path):
    path.write_text(path.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(InputError, match=r"version 2.*Upgrade"):
        read_recording(path)


@pytest.mark.parametrize("content", ["", "[]\n", '{"format": "horus-recorder", "version": 1}\n', "\xff\n"])
def test_a_bad_header_is_an_error(path, content):
    path.write_text(content, "latin-1")
    with pytest.raises(InputError, match="header"):
        read_recording(path)


@pytest.mark.parametrize(
    "line",
    [
        "garbage",
        "7",
        '["other"]',
        '["pause",1,2]',
        '["pause",1,"2",3]',
        '["done",99,1,0,0]',
        '["done",-1,1,0,0]',
        '["kv",1,0,999,0,1]',
        '["step",1,0,0,0,0,[999,1],[]]',
        '["step",1,0,0,0,0,[1],[]]',
    ],
)
def test_a_damaged_line_is_an_error(path, line):
    path.write_text(path.read_text() + line + "\n")
    with pytest.raises(InputError, match="line"):
        read_recording(path)
