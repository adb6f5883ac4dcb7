"""Answers an editor's requests. pygls turns an exception in one into an error reply, and goes on."""

import asyncio
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path, to_fs_path

from horus_rules.authoring.completion import complete, meaning_at
from horus_rules.authoring.meanings import Meaning
from horus_rules.lang.formatting import format_source
from horus_rules.lang.source import RuleError
from horus_rules.lsp.analysis import Analysis, analyse
from horus_rules.lsp.document import Document

_PAUSE = 0.15  # seconds without typing, before the file is checked
_ITEM_KINDS = {
    "keyword": types.CompletionItemKind.Keyword,
    "field": types.CompletionItemKind.Field,
    "function": types.CompletionItemKind.Function,
    "variable": types.CompletionItemKind.Variable,
    "constant": types.CompletionItemKind.Constant,
    "collection": types.CompletionItemKind.Module,
    "type": types.CompletionItemKind.Class,
    "rule": types.CompletionItemKind.Reference,
    "word": types.CompletionItemKind.EnumMember,
}


class Server(LanguageServer):
    def __init__(self) -> None:
        full = types.TextDocumentSyncKind.Full
        super().__init__("horus-rules", version("horus-rules"), text_document_sync_kind=full)
        self.analyses: dict[str, Analysis] = {}  # by URI, until its text changes or any file is saved

    def document(self, uri: str) -> Document:
        return self.placed(to_fs_path(uri) or uri, self.workspace.get_text_document(uri).source)

    def placed(self, name: str, text: str) -> Document:
        encoding = types.PositionEncodingKind(self.workspace.position_encoding or "utf-16")
        return Document(name, text, encoding.value)

    def open_documents(self) -> dict[str, Document]:
        return {each.uri: self.document(each.uri) for each in self.workspace.text_documents.values()}

    def analysis(self, uri: str) -> Analysis:
        source = self.document(uri).source
        if uri not in self.analyses or self.analyses[uri].source != source:
            unsaved = {Path(each.name).resolve(): each.source for each in self.open_documents().values()}
            self.analyses[uri] = analyse(source, unsaved)
        return self.analyses[uri]

    def publish(self, uri: str) -> None:
        document, analysis = self.document(uri), self.analysis(uri)
        levels = {
            types.DiagnosticSeverity.Error: analysis.errors(),
            types.DiagnosticSeverity.Warning: analysis.warnings(),
        }
        found = [
            types.Diagnostic(
                document.range(p.place.start, p.place.end), p.message, level, source="horus-rules"
            )
            for level, problems in levels.items()
            for p in problems
        ]
        revision = self.workspace.get_text_document(uri).version
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, found, revision))

    def meaning(self, uri: str, position: types.Position) -> Meaning | None:
        analysis = self.analysis(uri)
        return meaning_at(analysis.program, analysis.cursor(self.document(uri).offset(position)))


server = Server()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def opened(params: types.DidOpenTextDocumentParams) -> None:
    server.analyses.clear()
    server.publish(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
async def changed(params: types.DidChangeTextDocumentParams) -> None:
    uri = params.text_document.uri
    await asyncio.sleep(_PAUSE)
    is_open = uri in server.open_documents()
    if is_open and server.workspace.get_text_document(uri).version == params.text_document.version:
        server.publish(uri)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def saved(_: types.DidSaveTextDocumentParams) -> None:
    """Another open file may import this one."""
    server.analyses.clear()
    for uri in server.open_documents():
        server.publish(uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(params: types.DidCloseTextDocumentParams) -> None:
    server.analyses.clear()
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(params.text_document.uri, []))


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=[".", '"']))
def completion(params: types.CompletionParams) -> list[types.CompletionItem]:
    uri = params.text_document.uri
    analysis = server.analysis(uri)
    found = complete(analysis.program, analysis.cursor(server.document(uri).offset(params.position)))
    return [
        types.CompletionItem(
            each.label,
            kind=_ITEM_KINDS[each.kind],
            detail=each.detail or None,
            documentation=_markdown(each.doc) if each.doc else None,
            sort_text=f"{rank:04}",
        )
        for rank, each in enumerate(found)
    ]


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover(params: types.HoverParams) -> types.Hover | None:
    if not (meaning := server.meaning(params.text_document.uri, params.position)):
        return None
    heading = meaning.detail if meaning.kind == "function" else f"{meaning.label}: {meaning.detail}"
    return types.Hover(_markdown(f"```\n{heading.removesuffix(': ')}\n```\n\n{meaning.doc}".strip()))


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def definition(params: types.DefinitionParams) -> types.Location | None:
    meaning = server.meaning(params.text_document.uri, params.position)
    if not meaning or not (place := meaning.place):
        return None
    for uri, document in server.open_documents().items():
        if document.source == place.source:
            return types.Location(uri, document.range(place.start, place.end))
    document = server.placed(str(Path(place.source.name).resolve()), place.source.text)
    return types.Location(
        from_fs_path(document.name) or document.name, document.range(place.start, place.end)
    )


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def formatting(params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
    document = server.document(params.text_document.uri)
    try:
        formatted = format_source(document.source)
    except RuleError:  # already shown where it is
        return None
    return [types.TextEdit(document.whole, document.like_text(formatted))] * (
        formatted != document.source.text
    )


def _markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)
