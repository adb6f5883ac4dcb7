"""Edges along a server's series, and between its flags."""

from horus_rules.engines.source import Flag, Site, SourceIndex, write_index
from tests.conftest import ROOT
from tests.test_servers import log, written
from tests.traces import asking, graph_of


def test_samples_follow_each_other_within_a_server(tmp_path):
    written(tmp_path, "a.log", log(3, 1, 95.0, lines=4))
    written(tmp_path, "b.log", log(2, 0, 5.0, lines=3))
    ask = asking(tmp_path)
    assert ask("count(s for s in samples if s.next.start == s.end and s.next.running == s.running)") == 5
    assert ask("count(s.previous for s in samples)") == 5


def test_batches_follow_each_other():
    ask = asking(ROOT / "fixtures" / "captures" / "vllm" / "server-0" / "recorder")
    assert ask("count(b for b in batches if b.next.start > b.start)") == ask("count(batches)") - 1


def test_a_chain_of_rewrites_can_be_followed(tmp_path):
    def flag(name, *causes, options=()):
        rewrites = [Site("a.py", line, depends_on=causes) for line in (2, 3)]
        return Flag(name=name, file="a.py", line=1, rewrites=rewrites, options=list(options))

    flags = [flag("a_b", options=["-a", "--old", "--a-b"]), flag("b", "a_b", "b", "gone"), flag("c", "b")]
    write_index(SourceIndex(engine="vllm", engine_version="0.24.0", flags=flags), tmp_path / "index.json")
    written(tmp_path, "a.log", log(3, 1, 95.0))
    written(tmp_path, "b.log", log(2, 0, 5.0))
    ask = asking(tmp_path)
    assert ask('[g.name for f in flags if f.name == "b" for g in f.causes]') == ["a_b", "a_b"]
    assert ask("[h.name for f in flags for g in f.effects for h in g.effects]") == ["c", "c"]
    assert ask("[f.option for f in flags]") == ["--a-b", "--a-b"]
    notes = graph_of(tmp_path).notes
    assert (notes.source_engine, notes.source_version) == ("vllm", "0.24.0")
