"""The pilot file's `[agent]` table: the language model of the specialists. See docs/agents.md."""

import os
import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue, StringConstraints, model_validator

from horus_rules.masking import is_secret
from horus_rules.toml_files import Count, Duration, Table
from horus_rules.units import SECOND


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in text:
        raise ValueError('write it as "http://127.0.0.1:8000/v1"')
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError(
            "it must end with its path, and hold no key. Name the key's variable in `key-variable`"
        )
    return text.rstrip("/").removesuffix("/chat/completions")


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", text):
        raise ValueError("give the name of the variable that holds the key, in capitals, and not the key")
    if not is_secret(text, "a key"):
        raise ValueError("end its name with _API_KEY, so that it is masked and kept from a model's code")
    return text


_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class AgentTable(Table):
    model: _Name
    url: Annotated[_Name, AfterValidator(_url)] | None = None
    provider: _Name | None = None  # a hosted one, by pydantic-ai's name for it
    key_variable: Annotated[str, AfterValidator(_variable)] | None = None
    turns: Count = 20  # this and the next two are for one specialist in one consultation
    tokens: Count = 200_000
    proposals: Count = 3
    reply_tokens: Count = 8192
    timeout: Duration = 300 * SECOND  # of one reply
    request: dict[str, JsonValue] = Field(default_factory=dict)  # more fields for the body of each
    run_code: bool = False
    allow: tuple[_Name, ...] = ()  # flags, variables and files that a model may otherwise not change

    def key(self) -> str:
        return os.environ.get(self.key_variable or "", "").strip()

    @model_validator(mode="after")
    def _names_one_endpoint(self) -> Self:
        if self.url and self.provider:
            raise ValueError("give `url` or `provider`, not both")
        if self.provider and not self.key_variable:
            raise ValueError("a `provider` needs `key-variable`, the variable that holds its key")
        return self
