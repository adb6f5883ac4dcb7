import csv
import io
import json
import signal
import threading

import pyarrow.parquet as pq
import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput
from typer.testing import CliRunner

from horus_rules import api, cache
from horus_rules.cli import prompt
from horus_rules.cli.answers import Destination
from horus_rules.cli.dialogue import Dialogue
from horus_rules.cli.main import app
from horus_rules.render import export
from tests.traces import Trace

ODD = 'odd "name",\n\\ \u00e9\x1b'
ROWS = "[(name: k.name, time: k.duration, share: k.duration / run.window, size: k.bytes) for k in kernels]"


def write_trace(path, lengths):
    trace = Trace()
    for position, length in enumerate(lengths):
        trace.kernel(ODD if position == 1 else "gemm_kernel", 1000 + 100 * position, length)
    return trace.write(path)


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return write_trace(tmp_path_factory.mktemp("query") / "trace.json", range(1, 51))


@pytest.fixture
def ask(cli, trace):
    return lambda expression, *options: cli("query", trace, "--window", "all", "-e", expression, *options)


@pytest.fixture
def dialogue(trace):
    with api.open_run(trace, window="all") as run:
        yield Dialogue(run, Destination())


@pytest.mark.parametrize("expression", [ROWS, "kernels", "longest(kernels)", "[1, 2.5]", "[]", "None", "3ms"])
def test_json_is_what_the_api_gives(ask, dialogue, expression, monkeypatch):
    monkeypatch.setattr(export, "_ROWS_IN_A_BATCH", 7)
    printed = json.loads(ask(expression, "--format", "json").stdout)
    assert ("units" in printed) == ("kernels" in expression)
    printed.pop("units", None)
    assert printed == dialogue.run.query(expression).answer().model_dump()


def test_exports_hold_every_row_in_raw_units(ask, tmp_path):
    rows = list(csv.DictReader(io.StringIO(ask(ROWS, "--format", "csv").stdout)))
    assert len(rows) == 50 and (rows[1]["name"], rows[1]["time"], rows[1]["size"]) == (ODD, "2000", "")
    assert ask(ROWS, "-o", tmp_path / "k.parquet").stdout == ""
    table = pq.read_table(tmp_path / "k.parquet")
    assert table["time"].to_pylist() == list(range(1000, 51000, 1000))
    assert [(field.metadata or {}).get(b"unit") for field in table.schema] == [
        None,
        b"ns",
        b"share",
        b"bytes",
    ]
    assert pq.read_table(io.BytesIO(ask(ROWS, "--format", "parquet", "--limit", 3).stdout_bytes)) == table[:3]
    ask(ROWS, "-o", tmp_path / "k.txt")
    assert len((tmp_path / "k.txt").read_text().splitlines()) == 51


def test_tables_show_units_and_say_what_is_left_out(ask):
    assert ask(ROWS, "--limit", 1).stdout.split()[:9] == [
        *("name", "time", "share", "size"),
        *("gemm_kernel", "1", "us", "<0.1%", "-"),
    ]
    text, table = ask("kernels").stdout, ask("kernels", "--format", "table", "--limit", 0).stdout
    assert "10 more" in text and "more fields" in text and max(map(len, text.splitlines())) <= 100
    assert len(table.splitlines()) == 51 and "disturbed" in table and "\x1b" not in text + table
    assert ["duration", "50", "us"] in [line.split() for line in ask("longest(kernels)").stdout.splitlines()]


def test_an_input_is_never_overwritten(cli, ask, trace, tmp_path):
    before = trace.read_bytes()
    (tmp_path / "link.json").hardlink_to(trace)
    for result in (
        ask("1", "-o", trace),
        cli("query", trace.parent, "-e", "1", "-o", tmp_path / "link.json"),
    ):
        assert result.exit_code == 2 and "one of the inputs" in result.stderr
    assert trace.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("1", "-o", "out.xlsx"), "names no format"),
        (("1", "-o", "nowhere/out.csv"), "folder does not exist"),
        (("1", "--sql", "--format", "csv"), "Drop --sql"),
        (("1", "--set", "nothing=1"), "is not a parameter"),
        (("(all: kernels)",), "holds only collections"),
    ],
)
def test_bad_options(ask, arguments, message):
    result = ask(*arguments)
    assert result.exit_code == 2 and message in result.stderr


def test_sql_runs(ask, dialogue):
    *_, select, _ = ask("[k.duration for k in kernels if k.duration > 48us]", "--sql").stdout.split(";")
    dialogue.run.query("count(kernels)")
    assert dialogue.run.analysis.evaluator.store.rows(select) == [(49_000,), (50_000,)]


def test_a_baseline_and_a_threshold(ask, tmp_path):
    other = write_trace(tmp_path / "other.json", [5, 5])
    (tmp_path / "m.horus").write_text('param extra = 0\nmetric more { definition "" value extra }')
    options = ("--baseline", other, "--rules", tmp_path / "m.horus", "--set", "extra=100")
    assert ask("baseline(count(kernels)) + more", *options).stdout == "102\n"


def test_a_pipe_gives_one_expression_a_line(trace):
    lines = [
        "\ufefflet long = [k for k in kernels if k.duration > 40us]",
        "let long = [k for k in long if k.duration < 45us]  # the earlier one",
        "",
        "count(lnog)",
        "count(long)",
        ".format json",
        ".limit 2",
        "[k.duration for k in long]",
        ".quit",
        "1",
    ]
    result = CliRunner().invoke(app, ["query", str(trace), "--window", "all"], input="\r\n".join(lines))
    assert result.stdout == '4\n{"value": [41000, 42000], "unit": "ns"}\n'
    assert result.exit_code == 2 and "did you mean `long`?" in result.stderr


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        (".help", ".schema [NODE]"),
        (".help covered", "union inside the window"),
        (".schema", "kv_allocations"),
        (".schema Gap", "blocker"),
        (".sql count(kernels)", "SELECT"),
        (".why launch_bound", "launch_bound"),
        (".5 + 1", "1.5"),
        (".shema", "did you mean `.schema`?"),
        (".schema Kernle", "did you mean `Kernel`?"),
        (".why", "Write `.why RULE`"),
        (".limit many", "not a number of rows"),
    ],
)
def test_dot_commands(dialogue, capsys, line, shown):
    dialogue.answer(line)
    assert shown in "".join(capsys.readouterr())


def test_a_let_changes_no_definition(dialogue, capsys):
    for line in ("let kernels = []", "let flag = 1", "count(kernels)", "unclassified_share is None"):
        assert dialogue.answer(line)
    assert capsys.readouterr().out == "0\nfalse\n"


def test_the_prompt(dialogue, capsys):
    typed = (
        'count(k for k in kernels  # )\rif k.name != ")")\r' + "abandoned\x03" + "count(\r\r" + "1 + 1\r\x04"
    )
    with create_pipe_input() as keys, create_app_session(keys, DummyOutput()):
        keys.send_text(typed)
        prompt.converse(dialogue)
    printed = capsys.readouterr()
    assert printed.out.splitlines()[1:] == ["50", "2"] and printed.err.count("error:") == 1
    assert "+1 + 1" in (cache.folder() / prompt.HISTORY).read_text()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("let x = [k for k in kernels if k.dur", "duration"),
        (".sql count(mi", "mine"),
        (".wh", ".why"),
        (".why launch_b", "launch_bound"),
        (".schema ker", "kernels"),
    ],
)
def test_completion(dialogue, typed, offered):
    dialogue.answer("let mine = kernels")
    found = prompt.Completions(dialogue).get_completions(Document(typed), CompleteEvent())
    assert offered in [each.text for each in found]


def test_ctrl_c_cancels_a_query_and_the_next_runs(dialogue, capsys):
    loops = " ".join(f"for {name} in kernels" for name in "abcdefg")
    ctrl_c = threading.Timer(0.3, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    ctrl_c.start()
    with pytest.raises(KeyboardInterrupt):
        dialogue.answer(f"max({' + '.join(f'{name}.duration' for name in 'abcdefg')} {loops})")
    assert dialogue.answer("count(kernels)") and capsys.readouterr() == ("50\n", "")
