"""Reads the user's questions: JSON Lines or one JSON array, with the keys that common data sets use."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from horus_rules.errors import InputError
from horus_rules.lab.quality.questions import LETTERS, Question
from horus_rules.text_files import read_typed

_EXAMPLE = 'Write one JSON object a line, such as {"question": "What is 6 * 7?", "answer": "42"}.'
_ASKING = ("messages", "question", "problem", "prompt", "input")
_ANSWERING = ("answer", "answers", "answerkey", "target", "expected", "ideal", "output", "label")
_LONGEST_ANSWER = 200  # characters


def read_questions(path: Path) -> list[Question]:
    questions: dict[str, Question] = {}
    for place, entry in _entries(path):
        try:
            question = _question(entry)
        except ValueError as error:
            raise InputError(path, f"{place}: {error}", _EXAMPLE) from None
        questions.setdefault(repr(question), question)  # a repeat is no new evidence
    if not questions:
        raise InputError(path, "the file has no questions", _EXAMPLE)
    return list(questions.values())


def _entries(path: Path) -> Iterator[tuple[str, object]]:
    text = read_typed(path)
    is_array = text.lstrip().startswith("[")
    for number, line in enumerate([text] if is_array else text.split("\n"), start=1):
        if not (line := line.lstrip("\ufeff")).strip():  # files joined by `cat` keep their byte-order marks
            continue
        try:
            value = json.loads(line)
        except json.JSONDecodeError as error:
            cause = f"line {number + error.lineno - 1} is not valid JSON ({error.msg})"
            raise InputError(path, cause, _EXAMPLE) from None
        except (ValueError, RecursionError):
            cause = f"line {number} is nested too deeply, or has too long a number"
            raise InputError(path, cause, _EXAMPLE) from None
        if is_array:
            yield from ((f"entry {index}", entry) for index, entry in enumerate(value, start=1))
        else:
            yield f"line {number}", value


def _question(entry: object) -> Question:
    if not isinstance(entry, dict):
        raise ValueError("this is not a JSON object")
    fields = {key.strip().lower(): value for key, value in entry.items() if value not in (None, "", [])}
    messages = _messages(next((fields[key] for key in _ASKING if key in fields), None))
    answer = next((fields[key] for key in _ANSWERING if key in fields), None)
    if len(messages) > 1 and messages[-1]["role"] == "assistant":
        last = messages.pop()["content"]
        answer = last if answer is None else answer
    if answer is None:
        raise ValueError("it has no `answer`")
    if not (choices := _choices(fields.get("choices", fields.get("options")))):
        return Question(tuple(messages), tuple(map(_text, answer if isinstance(answer, list) else [answer])))
    listed = "".join(f"\n{letter}. {text}" for letter, text in zip(LETTERS, choices.values(), strict=False))
    messages[-1]["content"] += f"\n{listed}\n\nAnswer with the letter of the right choice."
    return Question(tuple(messages), (LETTERS[_chosen(answer, choices)],), len(choices))


def _messages(asked: object) -> list[dict[str, Any]]:
    if isinstance(asked, str):
        return [{"role": "user", "content": asked}]
    if not isinstance(asked, list):
        raise ValueError("it has no `question` or `messages`")
    for each in asked:
        if not (isinstance(each, dict) and "role" in each and isinstance(each.get("content"), str)):
            raise ValueError("each message needs a `role`, and text as its `content`")
    return asked


def _text(answer: object) -> str:
    if not isinstance(answer, str | int | float) or not (text := str(answer).rpartition("####")[2].strip()):
        raise ValueError("its answer is not a text or a number")
    if len(text) > _LONGEST_ANSWER:
        raise ValueError("its answer is too long to look for in a reply; put a short one after `####`")
    return text


def _choices(given: object) -> dict[str, object]:
    """By the labels that the answer may use."""
    match given:
        case None:
            return {}
        case {"label": list(labels), "text": list(texts)} if len(labels) == len(texts):
            return _choices(dict(zip(map(str, labels), texts, strict=True)))
        case dict() if 1 < len(given) <= len(LETTERS):
            return {label.upper(): text for label, text in given.items()}
        case list() if 1 < len(given) <= len(LETTERS):
            return dict(zip(LETTERS, given, strict=False))
    raise ValueError(f"its `choices` must be a list of 2 to {len(LETTERS)}")


def _chosen(answer: object, choices: dict[str, object]) -> int:
    if (label := str(answer).strip("(). ").upper()) in choices:
        return list(choices).index(label)
    if answer in choices.values():
        return list(choices.values()).index(answer)
    if label.isdecimal() and int(label) < len(choices):
        return int(label)
    raise ValueError(f"its answer, {answer!r}, is not a choice, a choice's letter, or an index from 0")
