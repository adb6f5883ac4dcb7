import gzip
import json
import os
import re
import shutil
import sys
import threading
from pathlib import Path

import pytest

from horus_rules import api
from horus_rules.settings import Settings
from tests.conftest import ROOT
from tests.mcp_server.conftest import write
from tests.source.test_source_index import VLLM
from tests.verify.pilots import wait_for, write_pilot

LOG = str(ROOT / "fixtures/captures/vllm/server-0/server.log")
# The server and a process of its own print while a tool works. The queue's worker only shows that it started.
NOISE = """
import os, sys
class Noise:
    def find_spec(name, *_):
        if name == "duckdb":
            print("noise", flush=True)
            os.system("echo noise")
sys.meta_path.insert(0, Noise)
if "work" in sys.orig_argv:
    open("worked", "w").close()
    os._exit(0)
"""


def test_the_sdks_client_calls_every_tool_of_the_real_command(connect, trace, tmp_path, caplog):
    from mcp import StdioServerParameters

    write("site/sitecustomize.py", NOISE)
    for name, text in VLLM.items():
        write(f"vllm/{name}", text)
    write("horus.toml", "select = ['launch_bound']")
    write_pilot()
    Path("old.sqlite").write_bytes(
        gzip.decompress((ROOT / "fixtures/notebooks/version-1/horus-notebook.sqlite.gz").read_bytes())
    )
    arguments = ["-m", "horus_rules", "mcp", "--allow-experiments", "pilot.toml", "--engine-source", "vllm"]
    environment = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{tmp_path / 'site'}"}
    agent = connect(StdioServerParameters(command=sys.executable, args=arguments, env=environment))
    calls = {
        "check": ({"inputs": [trace], "rule": "launch_bound"}, "Cleared: "),
        "query": ({"inputs": [trace], "expression": "count(devices)"}, '"value":1'),
        "schema": ({"topic": "Kernel"}, "in_graph (bool)"),
        "explain": ({"name": "preemptions"}, "Remedy admit_fewer"),
        "source_why": ({"name": "--heat"}, "self.trays > 4"),
        "diff": ({"before": trace, "after": trace}, "Decode"),
        "test_rule": ({"path": str(ROOT / "rules/kv/preemptions.horus")}, "tests passed in 1 file"),
        "search_runbooks": ({"query": "garbage collection"}, "From guide allocations"),
        "plan_experiment": ({"change": {"max_num_seqs": 2}}, "`start_experiment` runs it"),
        "start_experiment": ({"change": {"max_num_seqs": 2}}, "Experiment 1 is queued"),
        "cancel_experiment": ({"experiment": 1}, "Experiment 1 is cancelled"),
        "notebook": ({"path": "old.sqlite", "experiment": 1}, "x5.432"),
    }
    assert agent.tools().keys() == calls.keys() and "is data" in agent.client.instructions
    for tool, (given, expected) in calls.items():
        assert expected in agent(tool, **given)
    assert "cancelled" in agent("notebook")
    assert not caplog.records  # the client logs each line that is not the protocol's
    wait_for(Path("worked").exists)


def test_by_default_every_tool_only_reads(agent):
    tools = agent.tools()
    assert len(tools) == 10 and all(tool.annotations.read_only_hint for tool in tools.values())
    assert all(each["description"] for t in tools.values() for each in t.input_schema["properties"].values())
    write_pilot()
    assert "is off" in agent.refused("start_experiment", change={"max_num_seqs": 2})
    plan = agent("plan_experiment", change={"--max-num-seqs": 2, "OMP_NUM_THREADS": 4})
    assert plan.endswith("horus-rules verify pilot.toml '--change=--max-num-seqs 2 OMP_NUM_THREADS=4'")
    assert [*Path().iterdir()] == [Path("pilot.toml")]


def test_check_is_brief_and_gives_each_part_on_request(agent, trace, monkeypatch):
    monkeypatch.chdir(Path(trace).parent)
    inputs = ["trace.sqlite", "config.json"]
    summary = agent("check", inputs=inputs, gpu="H100")
    assert "SYNTHETIC" in summary and "matmul" in summary and len(summary) < 5000
    assert "--verbose" not in summary
    signs = {
        "overview": "Where the time went",
        "findings": "\nFindings",
        "cleared": "Not a lever",
        "needs": "Missing evidence",
        "metrics": "\nMetrics",
        "costs": "\nCosts",
    }
    for section, sign in signs.items():
        text = agent("check", inputs=inputs, gpu="H100", section=section)
        assert [each for each in signs.values() if each in text] == [sign]


def test_one_rule_comes_with_its_remedies_names_and_its_working(serve):
    mine = """rule mine { area kv title "Mine" for s in servers when s.kv_tokens > 5 bound None say "Fired."
      remedy wider { vllm set max_num_seqs = 99 } }"""
    agent = serve(settings=Settings(select=["mine"]), rules=(Path(write("mine.horus", mine)),))
    text = agent("check", inputs=[LOG], rule="mine")
    assert re.search(r"Remedy wider +\w+ .*--max-num-seqs 99", text) and "s.kv_tokens -> 11,648" in text


def test_a_large_answer_is_valid_json_that_says_how_to_go_on(agent, trace):
    whole = json.loads(agent("query", inputs=[trace], expression="kernels", limit=1000))
    kept = len(whole["value"])
    assert 5 < kept < whole["count"] and "`offset`" in whole["cut"]["narrow"]
    assert whole["units"]["duration"] == "ns"
    last = json.loads(agent("query", inputs=[trace], expression="kernels", offset=kept - 1, limit=1))
    assert last["value"] == whole["value"][-1:]
    lacking = json.loads(agent("query", inputs=[trace], expression="max(x.running for x in samples)"))
    assert lacking["value"] is None and "lacks" in lacking["warnings"][0]


def test_the_pages_of_a_long_reply_leave_nothing_out(agent):
    first, second = (agent("schema", topic="language", page=page).rpartition("\n[Page") for page in (1, 2))
    assert f"{first[0]}\n{second[0]}".split() == (ROOT / "docs/language.md").read_text().split()
    assert "2 pages" in agent.refused("schema", topic="language", page=3)
    assert "## Examples" in agent("schema") and "## samples" in agent("schema", containing="PREEMPT")


def test_a_run_is_loaded_again_only_when_it_has_changed(agent, monkeypatch):
    loads, open_run = [], api.open_run
    monkeypatch.setattr(api, "open_run", lambda *a, **k: loads.append(a) or open_run(*a, **k))

    def ask(expression):
        given = {"inputs": ["a.log"], "rules": ["mine.horus"], "expression": expression}
        return json.loads(agent("query", **given))["value"]

    shutil.copy(LOG, "a.log")
    write("mine.horus", 'metric mine { definition "One." value 1 }')
    assert (ask("mine"), ask("max(s.kv_tokens for s in servers)"), len(loads)) == (1, 11648, 1)
    write("a.log", Path(LOG).read_text().replace("11,648", "22,648"))
    assert ask("max(s.kv_tokens for s in servers)") == 22648
    write("mine.horus", 'metric mine { definition "Two." value 2 }')
    assert (ask("mine"), len(loads)) == (2, 3)


def test_a_rule_is_tested_from_its_text(agent, trace):
    text = agent("schema", topic="template")
    passed = agent("test_rule", text=text, inputs=[trace])
    assert "2 tests passed" in passed and "On the run, my_rule answers cleared" in passed
    assert "FAILED" in agent("test_rule", text=text.replace("limit = 5%", "limit = 50%"))
    mistake = agent.refused("test_rule", text=text.replace("k.family", "k.famly"))
    assert mistake.startswith("rule.horus:12:") and "did you mean `family`" in mistake


def test_bad_input_is_a_tool_error_that_says_what_to_do(agent, trace):
    write("notes.txt", "private words")
    for tool, arguments, expected in [
        ("check", {"inputs": ["absent"]}, "absent: no such file or folder. Check the path."),
        ("check", {"inputs": ["notes.txt"]}, "Give an Nsight"),
        ("check", {"inputs": [""]}, "is no path"),
        ("check", {"inputs": ["a\0"]}, "is no path"),
        ("check", {"inputs": []}, "`inputs`: List should have at least 1"),
        ("check", {"input": [trace]}, "did you mean `inputs`"),
        ("check", {"inputs": [trace], "rule": "launch_bond"}, "did you mean `launch_bound`"),
        ("check", {"inputs": [trace], "window": "soon"}, "soon"),
        ("query", {"inputs": [trace], "expression": "len(kernels)"}, "did you mean `count`"),
        ("schema", {"topic": "kernals"}, "did you mean `kernels`"),
        ("explain", {"name": "x" * 50_000}, "[Cut: "),
        ("source_why", {"name": "heat"}, "No engine source"),
        ("test_rule", {}, "`text` or its `path`"),
        ("test_rule", {"path": "notes.txt"}, "not a rule file"),
        ("plan_experiment", {}, "no such pilot file"),
        ("plan_experiment", {"remedy": "x"}, "goes with its finding"),
        ("notebook", {"path": "absent"}, "no such notebook"),
        ("notebook", {"run": 1}, "Give `experiment`"),
        ("chek", {}, "did you mean `check`"),
    ]:
        said = agent.refused(tool, **arguments)
        assert expected in said and "private" not in said and "bug" not in said


def test_secrets_are_masked(agent, monkeypatch):
    monkeypatch.setenv("MY_PASSWORD", "opensesame")
    write("a.log", Path(LOG).read_text().replace("Found ulimit", "opensesame was refused"))
    write_pilot("--api-key abcd1234")
    notices = agent("query", inputs=["a.log"], expression="[n.text for n in notices]", limit=100)
    plan = agent("plan_experiment", change={"seed": 1})
    assert "*** was refused" in notices and "--api-key '***'" in plan and "abcd1234" not in plan
    assert "***: no such file" in agent.refused("check", inputs=["opensesame"])


def test_a_bug_is_an_error_and_the_server_goes_on(agent, monkeypatch):
    monkeypatch.setattr(api, "diff", lambda *_: 1 / 0)
    assert "a bug in horus-rules (ZeroDivisionError" in agent.refused("diff", before="a", after="b")
    assert "covered" in agent("explain", name="covered")


@pytest.mark.filterwarnings("ignore:ping is removed")
def test_a_slow_call_holds_up_neither_a_ping_nor_its_cancellation(serve, monkeypatch):
    from horus_rules.mcp import calls

    told, stopped = threading.Event(), threading.Event()

    def endless(a, b, window, progress):
        try:
            while not stopped.wait(0.01):
                progress("Reading", 0.5)
        finally:
            stopped.set()

    async def on_progress(*_):
        told.set()

    monkeypatch.setattr(api, "diff", endless)
    monkeypatch.setattr(calls, "_PROGRESS_SECONDS", 0.01)
    agent = serve(mode="legacy")
    slow = agent.portal.start_task_soon(
        lambda: agent.client.call_tool("diff", {"before": "a", "after": "b"}, progress_callback=on_progress)
    )
    try:
        assert told.wait(60)
        agent.portal.call(agent.client.send_ping)
        assert "No experiment" in agent("notebook") and not slow.done()
        slow.cancel()
        assert stopped.wait(60) and "covered" in agent("explain", name="covered")
    finally:
        stopped.set()


def test_cancelling_a_query_stops_its_sql_and_keeps_the_run(serve, trace, monkeypatch):
    from horus_rules.graph.store import Store

    began, ended, table = threading.Event(), threading.Event(), Store.table

    def endless(store, select):
        began.set()
        try:
            return table(store, "SELECT sum(hash(range)) FROM range(1000000000000000)")
        finally:
            ended.set()

    agent = serve(mode="legacy", settings=Settings(time_limit="90s"))
    asked = {"inputs": [trace], "expression": "count(kernels)"}
    answer = agent("query", **asked)
    monkeypatch.setattr(Store, "table", endless)
    slow = agent.portal.start_task_soon(agent.client.call_tool, "query", asked)
    assert began.wait(60)
    slow.cancel()
    assert ended.wait(60)
    monkeypatch.setattr(Store, "table", table)
    assert agent("query", **asked) == answer
