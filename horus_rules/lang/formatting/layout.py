"""Lays a document out within a width, after Wadler's "A prettier printer". It knows nothing of rules."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain

WIDTH, STEP = 120, 2


@dataclass(frozen=True)
class Break:
    """A new line, unless its group fits on one. With no `flat` text the group never does."""

    flat: str | None


@dataclass(frozen=True)
class Aside:
    """Comments and blank lines between two words. The second word starts a line."""

    trailing: str  # the comment on the first word's line
    lines: tuple[str, ...]


@dataclass(frozen=True)
class Indent:
    content: Doc


@dataclass(frozen=True)
class Group:
    content: Doc


Doc = str | Break | Aside | Indent | Group | list["Doc"]
_Task = tuple[Doc, int, bool]  # with its indent, and whether it is laid flat

SPACE, TIGHT, NEWLINE = Break(" "), Break(""), Break(None)


def joined(separator: Doc, items: list[Doc]) -> list[Doc]:
    return [part for item in items for part in (separator, item)][1:]


def filled(items: list[Doc]) -> list[Doc]:
    """Each item follows a space, or starts a line if it does not fit on this one."""
    return [Group([SPACE, item]) for item in items]


def render(document: Doc) -> str:
    lines, tasks = [""], [(document, 0, False)]
    while tasks:
        doc, indent, flat = tasks.pop()
        match doc:
            case str():
                lines[-1] += doc
            case list():
                tasks += [(part, indent, flat) for part in reversed(doc)]
            case Indent(content):
                tasks.append((content, indent + STEP, flat))
            case Group(content):
                column = len(lines[-1].rpartition("\n")[2])
                tasks.append((content, indent, flat or _fits((content, indent, True), tasks, column)))
            case Break(text) if flat and text is not None:
                lines[-1] += text
            case Break():
                lines[-1:] = [lines[-1], " " * indent] if lines[-1].strip() else [" " * indent]
            case Aside():
                _set_aside(doc, lines, indent)
    return "".join(line.rstrip() + "\n" for line in lines).strip("\n")


def _set_aside(aside: Aside, lines: list[str], indent: int) -> None:
    margin = " " * (indent + STEP) if lines[-1].strip() else lines.pop()
    if aside.trailing:
        lines[-1] = f"{lines[-1].rstrip()}  {aside.trailing}"
    lines += [margin + line for line in (*aside.lines, "")]


def _fits(group: _Task, rest: list[_Task], column: int) -> bool:
    """Whether the group, and what follows it up to the next chance to break, stay within the width."""
    started = False
    for first, _, flat in chain([group], reversed(rest)):
        waiting = [first]
        while waiting and column <= WIDTH:
            match waiting.pop():
                case str(text) if "\n" not in text:
                    column, started = column + len(text), True
                case list(parts):
                    waiting += reversed(parts)
                case Indent(content) | Group(content):
                    waiting.append(content)
                case Break(str(text)) if flat:
                    column, started = column + len(text), True
                case Aside() if not started:
                    pass  # a comment above a group is no reason to break it
                case _:
                    return not flat
        if column > WIDTH:
            return False
    return True
