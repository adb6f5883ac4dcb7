"""The prompt of `horus-rules query`."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from horus_rules import cache
from horus_rules.authoring.completion import complete_query
from horus_rules.cli.dialogue import COMMAND, COMMANDS, FORMATS, LET, Dialogue
from horus_rules.graph.schema import NODES
from horus_rules.lang.functions import FUNCTIONS
from horus_rules.lang.outline import masked, unclosed
from horus_rules.render.terminal import console, inert

HISTORY = "query.history"


def converse(dialogue: Dialogue) -> None:
    dialogue.destination = replace(dialogue.destination, rows_by=".limit 0", fields_by=".format table")
    session = PromptSession[str](
        "horus> ",
        multiline=True,
        prompt_continuation="  ...> ",
        key_bindings=_keys(),
        completer=Completions(dialogue),
        history=_history(),
    )
    console().print("Type an expression, or .help. Tab completes; Ctrl-D leaves.", style="dim")
    while not dialogue.ended:
        try:
            line = session.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        try:
            dialogue.answer(line)
        except KeyboardInterrupt:
            print("\nCancelled.", file=sys.stderr)


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter")
    def _(event: KeyPressEvent) -> None:
        """An empty line ends it whatever is open, so that a missing bracket is no trap."""
        buffer = event.current_buffer
        is_open = unclosed(masked(buffer.text), 0, len(buffer.text))
        if is_open and buffer.document.current_line.strip():
            buffer.newline()
        else:
            buffer.validate_and_handle()

    return keys


def _history() -> History:
    with suppress(OSError, RuntimeError):  # RuntimeError: no home folder
        cache.folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        os.close(os.open(cache.folder() / HISTORY, os.O_RDWR | os.O_CREAT, 0o600))
        return FileHistory(cache.folder() / HISTORY)
    return InMemoryHistory()


class Completions(Completer):
    def __init__(self, dialogue: Dialogue) -> None:
        self._dialogue = dialogue

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        is_command = re.fullmatch(r"\s*\.\w*", before)
        typed = before.strip() if is_command else re.split(r"\W", before)[-1]
        if not (typed or before.endswith(".") or complete_event.completion_requested):
            return
        offers = {word: each.doc for word, each in COMMANDS.items()} if is_command else self._offers(document)
        for word, detail in offers.items():
            if word.startswith(typed):
                yield Completion(word, -len(typed), display_meta=inert(detail))

    def _offers(self, document: Document) -> dict[str, str]:
        """Each word that can stand at the cursor, with what it is."""
        program, command = self._dialogue.program, COMMAND.match(document.text)
        collections = {node.table: node.doc for node in NODES.values()}
        rules = {name: rule.title for name, rule in program.rules.items()}
        if command and command[1] != ".sql":
            functions = {name: function.doc for name, function in FUNCTIONS.items()}
            metrics = {name: metric.definition for name, metric in program.metrics.items()}
            return {
                ".help": functions | metrics | collections | rules,
                ".schema": collections,
                ".why": rules,
                ".format": dict.fromkeys(FORMATS, ""),
            }.get(command[1], {})
        start = lead.end() if (lead := command or LET.match(document.text)) else 0
        if document.cursor_position < start:
            return {}
        found = complete_query(program, document.text[start:], document.cursor_position - start)
        return {each.label: each.detail for each in found}
