"""What the screens ask of a loaded run."""

import shutil
from types import SimpleNamespace

import pytest

import horus_rules
from horus_rules.authoring.from_query import rule_from_query
from horus_rules.diagnose.browse import listing
from horus_rules.diagnose.browse.links import flags_named, source_of
from horus_rules.diagnose.browse.nearby import nearby
from horus_rules.diagnose.browse.rows import Row
from horus_rules.diagnose.browse.source import EngineSource
from horus_rules.engines.source import build_index, write_index
from horus_rules.graph.members import Field
from horus_rules.graph.schema import NODES
from horus_rules.tui.chooser import DEMO
from tests.conftest import ROOT
from tests.traces import answer_of
from tests.tui.conftest import write_engine


def ids(place):
    return [place.id] if isinstance(place, Row) else place.ids.tolist()


def link(run, row, name):
    return next((each.target for each in run.links(row) if each.name == name), None)


@pytest.mark.parametrize(
    "query",
    [
        "max(s for s in steps by s.index == 5)",
        "max(k for k in kernels by k.wait)",
        "max(b for b in batches by b.tokens)",
        'max(f for f in flags by f.name == "async_scheduling")',
    ],
)
def test_links_agree_with_the_language(demo, query):
    row = demo.run.select(f"[{query}]")[0]
    found = {each.name: sorted(ids(each.target)) for each in demo.run.links(Row(row.table, row.ids[0]))}
    expected = {}
    for name, edge in NODES[row.table].members.items():
        if not isinstance(edge, Field):
            path = f"({query}).{name}"
            expected[name] = sorted(ids(demo.run.select(path if hasattr(edge, "via") else f"[{path}]")[0]))
    assert len(found) > 2 and found == {name: rows for name, rows in expected.items() if rows}


def test_leads_hold_the_very_events_that_the_report_counts(demo):
    (finding,) = demo.report.findings
    leads = demo.run.leads(finding)
    ((group, rows),) = leads.groups
    gaps = demo.run.values(rows)
    assert len(gaps) == group.count and sum(gap["duration"] for gap in gaps) == group.time_ns
    assert gaps[0]["start"] == group.longest_start_ns
    assert len(leads.steps.ids) == 18 and demo.run.values(leads.flags[0])[0]["name"] == "async_scheduling"
    assert sorted(int(events.device[0]) for events in demo.run.evidence(finding.rule)) == [0, 1]


def test_scraped_samples_lead_to_the_steps_during_them_and_a_logs_do_not(vllm, demo):
    graph = vllm.run.analysis.graph
    (step,) = vllm.run.values(Row("steps", 3))
    samples = vllm.run.values(vllm.run.select("samples")[0])
    around = next(each for each in samples if each["start"] <= step["start"] < each["end"])
    assert 3 in ids(link(vllm.run, Row("samples", around["id"]), "steps"))
    last = ids(link(vllm.run, Row("samples", around["id"]), "steps"))[-1]
    assert graph["batches"].start[graph["steps"].batch[last]] < around["end"]
    assert link(demo.run, Row("samples", 0), "steps") is None


def test_rows_sort_with_the_unknown_last_and_narrow_by_words(demo):
    graph, (kernels, _) = demo.run.analysis.graph, demo.run.select("kernels")
    for descending in (False, True):
        layers = [k["layer"] for k in demo.run.values(listing.sorted_by(graph, kernels, "layer", descending))]
        known = sorted((each for each in layers if each is not None), reverse=descending)
        assert None in layers and layers[: len(known)] == known
    names = [k["name"] for k in demo.run.values(listing.sorted_by(graph, kernels, "name"))]
    assert names == sorted(names)
    expected = demo.run.select('[k for k in kernels if matches(k.name, "nvjet") and k.role == "qkv"]')[0]
    assert ids(listing.matching(graph, kernels, "QKV nvjet")) == ids(expected) != []


def test_the_source_is_found_through_the_log_unless_it_is_another_release(tmp_path):
    package = write_engine(tmp_path / "site-packages" / "vllm")
    (run := tmp_path / "run").mkdir()
    write_index(build_index(package), run / "source.json.gz")
    log = (ROOT / "fixtures/captures/vllm/server-0/server.log").read_text()
    (run / "server.log").write_text(f"{log}\n{package}/utils.py:1: UserWarning: a path\n")
    with horus_rules.open_run(run) as opened:
        (flag,) = flags_named(opened.analysis.graph, ["async_scheduling"])
        read = Row("sites", ids(link(opened, flag, "reads"))[0])
        assert opened.engine_source().at(source_of(opened.analysis.graph, flag)).line == 4
        assert "A stand-in" in opened.engine_source().at(read).text

        file = package / "engine/arg_utils.py"
        file.write_text("# moved down\n" + file.read_text())
        assert opened.engine_source().at(read).text is None
        write_engine(package).joinpath("version.py").write_text('__version__ = "0.33.0"\n')
        found = opened.engine_source().at(read)
        assert (found.text, found.indexed) == (None, "if self.async_scheduling:")


def test_looking_for_the_source_imports_nothing_that_an_index_names(tmp_path, monkeypatch):
    (tmp_path / "bystander.py").write_text("raise AssertionError('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    notes = SimpleNamespace(source_engine="bystander.engine", inputs=[])
    assert EngineSource(SimpleNamespace(notes=notes), None)._packages == []


def test_each_kind_of_query_makes_a_rule(demo, tmp_path):
    queries = {
        "long_gaps": ("[g for g in gaps if g.duration > 1ms]  # a remark", "findings"),
        "queued": ("[x for x in samples\n  if x.waiting > 0]", "cleared"),
        "idle_gpu": ("busy_share < 90%", "findings"),
        "many_flags": ("flags", "findings"),
    }
    program = demo.run.analysis.program
    for name, (query, _) in queries.items():
        (tmp_path / f"{name}.horus").write_text(rule_from_query(name, query, program))
    report = horus_rules.check(DEMO, rules=tmp_path, settings=horus_rules.Settings(select=[*queries]))
    assert all(answer_of(report, name) == answer for name, (_, answer) in queries.items())
    share = demo.run.query("covered(g for g in gaps if g.duration > 1ms) / run.window").answer().value
    assert report.findings[0].bound == pytest.approx(share)
    for name, query, cause in (
        ("host_sync", "gaps", "already"),
        ("a b", "gaps", "name"),
        ("n", "1", "Compare"),
    ):
        with pytest.raises(horus_rules.HorusError, match=cause):
            rule_from_query(name, query, program)


def test_nearby_files_are_known_by_content(tmp_path):
    shutil.copy(DEMO / "server.log.gz", tmp_path / "output")
    (tmp_path / "package.json").write_text('{"name": "x"}')
    (tmp_path / "trace.sqlite").touch()
    (tmp_path / "run").mkdir()
    (tmp_path / "run/capture.json").touch()
    assert [(each.path.name, each.kind) for each in nearby(tmp_path)] == [
        ("run", "capture"),
        ("output", "log"),
    ]
