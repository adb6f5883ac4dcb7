"""Keeps keys and tokens out of all that we write."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

MASK = "***"

_ENDINGS = "keys?|token|secrets?|password|passwd|passphrase|credentials?|authorization|cookie|auth|_pass|_pat"
_SECRET_NAME = re.compile(rf"(?:{_ENDINGS})(?:_b|_?\d+)?$|(?:^|_)secret_|access_?key")
# A model's tokens and a dictionary's keys.
_HARMLESS_NAME = re.compile(
    r"(?:^|_)(?:(?:[be]os|pad|unk|sep|cls|mask|stop|start|end|image|video|audio|special|per|first|last|next"
    r"|new|input|output|draft|bonus|cached|pending|full|swa|inter|num|max|min)_?token"
    r"|(?:sort|cache|hash|config|dict|missing|unexpected|ignore|public|routing|num)_?keys?)$"
    r"|^keys?$|^(?:allow|use|enable|disable|no)_|monkey$"
)
_LEADS_TO_SECRETS = re.compile(
    r"AUTH_SOCK|AGENT_INFO|KUBECONFIG|KRB5CC|(?:TOKEN|KEY|CREDENTIALS?)_(?:FILE|PATH|ID)$"
)
_NO_VALUE = {"", "none", "null", "true", "false", "[]", "<redacted>", MASK}
_SHORTEST_LITERAL = 8  # replacing a shorter one wherever it occurs would damage ordinary text

_MENTION = re.compile(rf"(?:{_ENDINGS})(?<!token(?=s))")
_NAME = rf"(?<![\w.-])(?=[\w.-]*?(?:{_ENDINGS}))(?P<name>[\w.-]++)"
_QUOTED = r"""\\"(?:(?!\\").)*\\"|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_WORD = rf"""{_QUOTED}|[^\s\0"'\\-][^\s\0"'\\]*"""
_LIST = r"\[[^\[\]\n]*\]"
_ASSIGNED = re.compile(
    rf"""{_NAME}(?P<link>\\?["']?[ \t]*[=:][ \t]*(?:(?:Bearer|Basic)[ ])?)"""
    rf"""(?P<value>{_QUOTED}|{_LIST}|[^\s\0"'\\,;&(){{}}\[\]=:][^\s\0"'\\,;&)}}\]]*)""",
    re.IGNORECASE,
)
# `--api-key` takes several values, and a command may be printed as a list.
_AFTER_FLAG = re.compile(
    rf"""(?=--){_NAME}(?:(?P<link>[ \t]+)(?P<value>{_WORD})"""
    rf"""(?P<more>(?:[ \t]+(?!\\?["'][,}}\]])(?:{_WORD}))*)"""
    rf"""|(?P<comma>["'],[ ]?)(?!["']-)(?P<item>{_QUOTED})(?P<items>(?:,[ ]?(?!["']-)(?:{_QUOTED}))*))""",
    re.IGNORECASE,
)
SECRET_SHAPES = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{20,}|(?:sk|nvapi|glpat|xox[abp])-[\w-]{16,}|(?:gh[pousr]|github_pat)_\w{20,}"
    r"|A[KS]IA[A-Z0-9]{16}\b|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
    r"|(?<=[Bb]earer )[\w.~+/=-]{8,}"
    r"|(?<=://)[^\s/\"']+(?=@)"
    r"|(?:(?<=[?&]key=)|(?<=[?&]sig=)|(?<=Signature=))[^\s&\"'\\]+"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]+-----END [A-Z ]*PRIVATE KEY-----"
)


def mask_text(text: str) -> str:
    """Masks the secrets in a command line, a log or any other text."""
    return SECRET_SHAPES.sub(MASK, "\n".join(map(_masked_by_name, text.split("\n"))))


def mask_setting(name: str, value: str) -> str:
    """The value of a flag or environment variable, masked whole if its name says that it is a secret."""
    return MASK if is_secret(name, value) else mask_text(value)


def is_secret(name: str, value: str) -> bool:
    words = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
    if value.lower() in _NO_VALUE or not _SECRET_NAME.search(words) or _HARMLESS_NAME.search(words):
        return False
    is_count = words.endswith("token") and re.fullmatch(r"-?\d{1,9}(\.\d+)?", value)
    return not is_count


def _masked_by_name(line: str) -> str:
    if not _MENTION.search(line.lower()):  # few lines do, and this is far quicker than what follows
        return line
    return _AFTER_FLAG.sub(_masked_match, _ASSIGNED.sub(_masked_match, line))


def _masked_match(match: re.Match[str]) -> str:
    name, link = match["name"], match["link"] or match["comma"]
    value = match["value"] or match["item"]
    rest = match.groupdict().get("more") or match.groupdict().get("items") or ""
    quote = next((mark for mark in ('\\"', '"', "'") if value.startswith(mark)), "")
    if not is_secret(name, value.removeprefix(quote).removesuffix(quote)):
        return name + link + mask_text(value + rest)
    # JSON and Python literals must still parse.
    quote = quote or next((mark for mark in ('\\"', '"', "'") if link.startswith(mark)), "")
    rest = "" if name.replace("_", "-") == "--api-key" else mask_text(rest)
    return f"{name}{link}{quote}{MASK}{quote}{rest}"


class Masker:
    """Also masks the secrets that it was told of, wherever they turn up and with no name beside them."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        long_enough = {secret for secret in secrets if len(secret) >= _SHORTEST_LITERAL}
        self.literals = sorted(long_enough, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self.literals:
            text = text.replace(secret, MASK)
        return mask_text(text)

    def command(self, words: Sequence[str]) -> list[str]:
        return [
            word.removesuffix(secret) + MASK if secret else self.text(word)
            for word, secret in zip(words, _secret_parts(words), strict=True)
        ]

    def document(self, value: Any, name: str = "") -> Any:
        """A copy of what JSON can hold."""
        if isinstance(value, dict):
            return {key: self.document(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.document(item, name) for item in value]
        if is_secret(name, str(value)):
            return MASK
        return self.text(value) if isinstance(value, str) else value


def secrets_in(command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    named = [value for name, value in environment.items() if is_secret(name, value)]
    return named + [secret for secret in _secret_parts(command) if secret]


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """Also without the variables that lead to secrets."""
    return {
        name: value
        for name, value in environment.items()
        if mask_setting(name, value) == value and not _LEADS_TO_SECRETS.search(name)
    }


def _secret_parts(words: Sequence[str]) -> list[str]:
    """For each word of a command, the end of it that is a secret, or nothing."""
    parts, flag = [], ""
    for word in words:
        name, equals, value = word.partition("=")
        if word.startswith("-"):
            flag = "" if equals else word
        elif is_secret(flag, word):
            parts.append(word)
            continue
        parts.append(value if re.fullmatch(r"[\w.-]+", name) and is_secret(name, value) else "")
    return parts
