from pathlib import Path

import pytest

from horus_rules.ingest.records.formats import format_of
from horus_rules.ingest.records.text import read_head

CORPUS = Path(__file__).parents[3] / "shared/corpus"
GIB = 2**30

needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="../shared/corpus is absent")


def read(path):
    return format_of(read_head(path)).read(path)


def read_written(folder, content):
    path = folder / "input"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read(path)


def figures(facts):
    return {(f.name, f.label) if f.label else f.name: f.value for f in facts.figures}


def memory(facts):
    return {use.owner: round(use.bytes / GIB, 2) for use in facts.memory}
