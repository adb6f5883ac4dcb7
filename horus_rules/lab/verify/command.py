"""A server's command with its variables, and the changes that turn a control's into a candidate's."""

import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Self

from pydantic import Field

from horus_rules.engines.serving import Engine
from horus_rules.engines.serving.arguments import name_of, without
from horus_rules.lab.stored import Record
from horus_rules.masking import Masker, secrets_in

PORT, SEARCH_PATH = "{port}", "PYTHONPATH"
SET_FOR_EACH_START = ("host", "port", "CUDA_VISIBLE_DEVICES")

_VARIABLE = re.compile(r"([A-Z_][A-Z0-9_]*)=(.*)", re.DOTALL)
_TYPESET = tuple("\u2013\u2014\u2018\u201c")
_SHELL_ONLY = re.compile(r"&&?|\|\|?|;|\d?>>?(&\d)?|.*\$[({A-Za-z].*")


class Command(Record):
    words: tuple[str, ...]
    env: dict[str, str | None] = Field(default_factory=dict)  # None takes a variable away

    @classmethod
    def of(cls, words: Sequence[str], env: Mapping[str, str]) -> Self:
        """Variables may also stand before the program, as in a shell."""
        first = next((at for at, word in enumerate(words) if not _VARIABLE.fullmatch(word)), len(words))
        return cls(words=tuple(words[first:]), env={**env, **variables_in(words[:first])})

    def changed(self, engine: Engine, added: Sequence[str], removed: Collection[str] = ()) -> "Command":
        """`added` has flags, which replace those of their names, and variables. `removed` has names.

        A PYTHONPATH goes before the one that there is, which may be how the engine is found.
        """
        flags = flags_in(added)
        replaced = {name_of(word, engine.aliases) for word in flags if word.startswith("-")}
        kept = without(self.words, {*replaced, *removed}, engine.aliases)
        gone = {name: None for name in removed if name.isupper()}
        env, variables = {**self.env, **gone}, variables_in(added)
        if SEARCH_PATH in variables and (earlier := env.get(SEARCH_PATH, os.environ.get(SEARCH_PATH))):
            folders = f"{variables[SEARCH_PATH]}{os.pathsep}{earlier}".split(os.pathsep)
            variables[SEARCH_PATH] = os.pathsep.join(dict.fromkeys(folders))
        return Command(words=(*kept, *flags), env=env | variables)

    def unplaced(self, engine: Engine) -> "Command":
        """Without its address and its GPUs, which each start gets anew."""
        env = {name: value for name, value in self.env.items() if name not in SET_FOR_EACH_START}
        return Command(words=tuple(without(self.words, SET_FOR_EACH_START, engine.aliases)), env=env)

    def settings(self, engine: Engine) -> dict[str, str]:
        """Its flags and variables, by name."""
        return engine.requested(self.words) | {k: v for k, v in self.env.items() if v is not None}

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in {**inherited, **self.env}.items() if value is not None}

    def on_port(self, port: int) -> list[str]:
        return [word.replace(PORT, str(port)) for word in self.words]

    @property
    def masker(self) -> Masker:
        """For the secrets that it holds or would inherit."""
        return Masker(secrets_in(self.words, self.environment(os.environ)))

    def masked(self, masker: Masker) -> "Command":
        return Command(words=tuple(masker.command(self.words)), env=masker.document(self.env))

    def __str__(self) -> str:
        unset = [f"-u {shlex.quote(name)}" for name, value in self.env.items() if value is None]
        given = [f"{name}={shlex.quote(value)}" for name, value in self.env.items() if value is not None]
        words = [word if word == PORT else shlex.quote(word) for word in self.words]
        return " ".join([*["env"] * bool(unset), *unset, *given, *words])


def split(text: str) -> list[str]:
    """Raises `ValueError` for what only a shell could run."""
    words = shlex.split(re.sub(r"\\[ \t]*\n", " ", text.replace("\xa0", " ")))  # as a web page has it
    if odd := next((word for word in words if word.startswith(_TYPESET)), None):
        raise ValueError(f"`{odd[0]}` is a word processor's. Write `--`, or a straight quote, in its place")
    if odd := next((word for word in words if _SHELL_ONLY.fullmatch(word)), None):
        raise ValueError(
            f"no shell runs this, so `{odd}` would be passed as it is. Write it out, or use a script"
        )
    return words


def variables_in(words: Sequence[str]) -> dict[str, str]:
    return {found[1]: found[2] for word in words if (found := _VARIABLE.fullmatch(word))}


def flags_in(words: Sequence[str]) -> list[str]:
    return [word for word in words if not _VARIABLE.fullmatch(word)]


def setting_named(word: str, engine: Engine) -> str:
    """A variable, or a flag however it is spelled: `--enforce-eager`, `enforce_eager`, `-tp`."""
    bare = word.partition("=")[0]
    return bare if _VARIABLE.fullmatch(f"{bare}=") else name_of(f"--{bare.lstrip('-')}", engine.aliases)
