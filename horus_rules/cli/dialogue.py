"""Answers one line after another about a run that is loaded once: expressions, lets and dot commands."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import typer

from horus_rules.authoring.explain import explain
from horus_rules.cli.answers import AnswerFormat, Destination
from horus_rules.cli.common import reporting_errors
from horus_rules.diagnose.loaded import LoadedRun
from horus_rules.errors import HorusError, did_you_mean
from horus_rules.graph.schema import NODES
from horus_rules.lang.program import Program
from horus_rules.lang.scope import Named
from horus_rules.lang.source import Place, Source
from horus_rules.render.layout import Code, Labelled, print_blocks
from horus_rules.render.rules import print_descriptions
from horus_rules.render.terminal import console
from horus_rules.render.why import print_why

LET = re.compile(r"\s*let\s+([A-Za-z_]\w*)\s*=(?!=)\s*", re.ASCII)
COMMAND = re.compile(r"\s*(\.[A-Za-z]\w*)\s*")
FORMATS = [each.value for each in AnswerFormat if each is not AnswerFormat.PARQUET]


@dataclass
class Dialogue:
    run: LoadedRun
    destination: Destination
    only_sql: bool = False
    ended: bool = False

    @property
    def program(self) -> Program:
        """With the lets so far."""
        return self.run.analysis.program

    def read(self, lines: Iterable[bytes]) -> bool:
        """Goes on after a mistake, and says whether there was none."""
        sound = True
        for line in lines:
            sound &= self.answer(line.decode("utf-8-sig", errors="replace").rstrip())
            if self.ended:
                break
        return sound

    def answer(self, line: str) -> bool:
        """False after a mistake, which it reports."""
        try:
            with reporting_errors():
                if command := COMMAND.match(line):
                    self._obey(command[1], line[command.end() :].strip())
                elif let := LET.match(line):
                    self._keep(let[1], line[let.end() :])
                elif re.sub("#.*", "", line).strip():
                    self.evaluate(line)
        except typer.Exit:
            return False
        return True

    def evaluate(self, expression: str) -> None:
        if self.only_sql:
            self.show_sql(expression)
        else:
            self.destination.send(self.run.query(expression))

    def show_sql(self, expression: str) -> None:
        statements = Code(self.run.sql(expression))
        with self.destination.console() as terminal:
            terminal.file.writelines(line + "\n" for line in statements.lines)

    def show_help(self, name: str) -> None:
        if name:
            print_descriptions(explain(self.program, name), console())
            return
        rows = [
            ("EXPR", 'Evaluate it, such as `count(k for k in kernels if k.family == "gemm")`.'),
            ("let NAME = EXPR", "Name it for later lines."),
            *((f"{word} {each.argument}", each.doc) for word, each in COMMANDS.items()),
        ]
        print_blocks([Labelled(rows, "cyan")], console())

    def show_schema(self, name: str) -> None:
        known = {spelling: node for node in NODES.values() for spelling in (node.table, node.name)}
        if not name:
            print_blocks([Labelled([(n.table, n.doc) for n in NODES.values()], "cyan")], console())
        elif name in known:
            print_descriptions(explain(self.program, known[name].name), console())
        else:
            raise HorusError(f"There is no collection `{name}`{did_you_mean(name, known) or '; see .schema'}")

    def show_why(self, rule: str) -> None:
        print_why(self.run.why(rule), console(), verbose=False)

    def set_format(self, name: str) -> None:
        if name not in FORMATS:
            raise HorusError(f"`{name}` is not a format here; choose from {', '.join(FORMATS)}")
        self.destination = replace(self.destination, format=AnswerFormat(name))

    def set_limit(self, rows: str) -> None:
        if not re.fullmatch("[0-9]{1,18}", rows):
            raise HorusError(f"`{rows}` is not a number of rows. Write `.limit 100`, or `.limit 0` for all.")
        self.destination = replace(self.destination, limit=int(rows))

    def end(self, _: str) -> None:
        self.ended = True

    def _keep(self, name: str, expression: str) -> None:
        """In a copy of the program, so that no rule or definition changes its meaning."""
        named = Named(Place(Source("query", name), 0, len(name)), self.program.check_query(expression))
        self.run.analysis.program = replace(self.program, shared=self.program.shared | {name: named})

    def _obey(self, word: str, argument: str) -> None:
        if word not in COMMANDS:
            raise HorusError(f"There is no command `{word}`{did_you_mean(word, COMMANDS)}")
        command = COMMANDS[word]
        if not argument and command.argument[:1].isalpha():
            raise HorusError(f"Write `{word} {command.argument}`.")
        command.run(self, argument)


@dataclass(frozen=True)
class Command:
    argument: str  # in brackets if it may be left out
    doc: str
    run: Callable[[Dialogue, str], None]


COMMANDS = {
    ".help": Command("[NAME]", "This list, or what a function, metric or rule is.", Dialogue.show_help),
    ".schema": Command("[NODE]", "The collections, or one's fields and edges.", Dialogue.show_schema),
    ".sql": Command("EXPR", "The SQL that it compiles to.", Dialogue.show_sql),
    ".why": Command("RULE", "A rule's values, and the conditions that held or failed.", Dialogue.show_why),
    ".format": Command("NAME", f"Print answers as {', '.join(FORMATS)}.", Dialogue.set_format),
    ".limit": Command("N", "Print at most N rows; 0 for all.", Dialogue.set_limit),
    ".quit": Command("", "Leave, as Ctrl-D does.", Dialogue.end),
}
