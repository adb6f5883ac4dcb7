"""Drives the language server in a process of its own, through a real client."""

import asyncio
import sys

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.client import LanguageClient

from tests.conftest import ROOT

RULE = """\
from team.shared import brief

rule r {
  area kernels
  title "Short"
  supersedes theirs
  for d in devices
  let short = [k for k in d.kernels if brief(k)]
  when covered(short) > 5ms
  bound short
  say "🚀🚀 {count(short)} of {d.windw}"
}

test "t" for r {
  given kernel(durration: 1us)
  expect cleared
}
"""
SHARED = """\
# Over quickly.
def brief(k: Kernel) = k.duration < 5us
rule theirs { area kernels title "t" when false bound 1% say "s" }
"""


class Editor:
    def __init__(self, loop):
        self.client, self.published, self.version = LanguageClient("test", "1"), asyncio.Queue(), 0
        self.wait = lambda answer: loop.run_until_complete(asyncio.wait_for(answer, 120))
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda p: self.published.put_nowait(p))
        self.client.feature(types.WINDOW_SHOW_MESSAGE)(lambda _: None)

    def open(self, uri, text):
        self.uri, self.text, self.version = uri, text, self.version + 1
        item = types.TextDocumentItem(uri, "horus", self.version, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return self.diagnostics()

    def type(self, text):
        self.text, self.version = text, self.version + 1
        name = types.VersionedTextDocumentIdentifier(self.version, self.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(name, [change]))

    def diagnostics(self):
        while (found := self.wait(self.published.get())).version != self.version:
            pass
        return found.diagnostics

    def after(self, piece):
        *above, line = self.text[: self.text.index(piece) + len(piece)].split("\n")
        return types.Position(len(above), len(line.encode("utf-16-le")) // 2)

    def ask(self, method, **more):
        kind = types.METHOD_TO_TYPES[f"textDocument/{method}"][2]
        send = getattr(self.client, f"text_document_{method}_async")
        return self.wait(send(kind(types.TextDocumentIdentifier(self.uri), **more)))

    def format(self):
        return self.ask("formatting", options=types.FormattingOptions(tab_size=8, insert_spaces=False))


@pytest.fixture(scope="module")
def editor():
    async def start():
        await editor.client.start_io(sys.executable, "-m", "horus_rules", "lsp", "--stdio", cwd=ROOT)
        await editor.client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
        editor.client.initialized(types.InitializedParams())

    async def stop():
        await editor.client.shutdown_async(None)
        editor.client.exit(None)
        await editor.client.stop()

    with asyncio.Runner() as runner:
        editor = Editor(runner.get_loop())
        editor.wait(start())
        yield editor
        editor.wait(stop())


@pytest.fixture
def uri(tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "team" / "shared.horus").write_text(SHARED)
    (tmp_path / "horus.toml").write_text('packs = ["team"]')
    return (tmp_path / "not yet sav\u00e9d.horus").as_uri()


def errors(diagnostics):
    return [each for each in diagnostics if each.severity == types.DiagnosticSeverity.Error]


@pytest.mark.parametrize("text", [RULE, "\ufeff" + RULE.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_a_whole_file(editor, uri, tmp_path, text):
    found = editor.open(uri, text)
    in_message, in_test = errors(found)
    assert "did you mean `window`?" in in_message.message and "`duration`?" in in_test.message
    assert in_message.range == types.Range(editor.after("of {d."), editor.after("windw"))
    assert any("has no remedy" in each.message for each in found)

    assert (
        "a collection, each a Kernel" in editor.ask("hover", position=editor.after("count(sh")).contents.value
    )
    assert "Over quickly." in editor.ask("hover", position=editor.after("if br")).contents.value
    let = editor.ask("definition", position=editor.after("count(sh"))
    assert (let.uri, let.range.end) == (uri, editor.after("let short"))
    for piece, line in (("if br", 1), ("supersedes th", 2), ("from team.sh", 0)):
        place = editor.ask("definition", position=editor.after(piece))
        assert (place.uri, place.range.start.line) == ((tmp_path / "team" / "shared.horus").as_uri(), line)

    assert not editor.format()
    editor.type(text.replace("  ", "\t").replace(" = ", "="))
    (edit,) = editor.format()
    assert (edit.new_text, edit.range.end) == (text, editor.after(editor.text))
    editor.type(text.replace("windw", "window").replace("durration", "duration"))
    assert errors(editor.diagnostics()) == []


def test_a_half_typed_file_with_no_path(editor):
    text = "rule r {\n  area kernelz\n  for d in devices\n  let x = sum(max(k. for k in d.kernels"
    assert [each.range.start.line for each in errors(editor.open("untitled:Untitled-1", text))] == [1, 3, 3]
    items = {each.label: each for each in editor.ask("completion", position=editor.after("max(k."))}
    assert items["duration"].detail == "a duration (ns)" and items["next"].documentation.value
    assert editor.ask("definition", position=editor.after("k in d")).uri == "untitled:Untitled-1"
    assert editor.format() is None


def test_bad_settings_and_bad_requests_leave_it_running(editor, uri, tmp_path):
    (tmp_path / "horus.toml").write_text("packs = [")
    (found,) = errors(editor.open(uri, "def f() = 1"))
    assert "horus.toml" in found.message
    assert editor.ask("hover", position=types.Position(99, 99)) is None
    editor.uri = (tmp_path / "never opened.horus").as_uri()
    with pytest.raises(JsonRpcException):
        editor.ask("hover", position=types.Position(0, 0))
    editor.uri = uri
    assert editor.ask("hover", position=editor.after("def f")).contents.value.startswith(
        "```\nf() -> a number"
    )
