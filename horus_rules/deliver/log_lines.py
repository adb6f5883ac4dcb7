"""Which lines of a server's log can hold a prompt or a reply."""

import re

from horus_rules.ingest.records.logs.lines import STAMP

LEFT_OUT = "[left out: it may hold a prompt]"

# How the engines log a request or its reply, and how they refuse one.
REQUEST = re.compile(
    r"""\b(?:prompt|input_value)(?:: |=)\\*['"\[{]|\\*['"]input\\*['"]: ?\\*['"\[{]"""
    r"""|\b(?:prompt|input|output|token)_ids\\*['"]?[:=] ?(?:array\('\w', )?[\[(]\d"""
    r"""|_token_ids\\*['"]?[:=] ?[\[(]\d"""
    r"|(?:Receive|Finish)(?: OpenAI)?: obj=|(?:Received request|Generated response) "
    r"|JSON body: |response_body=|request\.(?:received|finished)"
)
READY = re.compile(r"Application startup complete\.$")

_SOURCE = rf"\s*(?:\([\w :=]*pid=\d+\) ?)?(?:{STAMP.pattern}|INFO: +)?"
_ROUTINE = re.compile(
    rf"{_SOURCE}(?:"
    rf"(?:Engine \d+|\d+ Engines Aggregated|SpecDecoding metrics): [\w #%():/.,-]*"
    rf"|(?:Prefill|Decode) batch[.,\[ ][\w #%():/.,\[\]-]*"
    r"|KV cache pool is full\. Retract requests\.[\w #:.,>-]*"
    r"""|(?:INFO: +)?[\d.:]+ - "[A-Z]+ /[\w/]*(?:\?[\w=&]*)? HTTP/[\d.]+" \d+ [A-Za-z ]*"""
    r"""|Traceback \(most recent call last\):|\s*File "[^"]+\.py", line \d+, in [\w<>.]+"""
    r"|horus-rules: patch \w+ is loaded|horus_\w+: calls to [\w :;()']+"
    r"|)\s*"
)
_EXCEPTION = re.compile(
    rf"(?P<name>(?:{_SOURCE}|Likely cause: )[\w.]*(?:Error|Exception): )(?P<cause>CUDA out of memory)?"
)


def harmless_part(line: str, proof: re.Pattern[str] | None = None) -> str:
    """Of a line that was written while requests were served: what is known to be the engine's own words."""
    if _ROUTINE.fullmatch(line):
        return line
    if proof and (found := proof.search(line)) and not REQUEST.search(line):
        return line[: found.end()]
    if found := _EXCEPTION.match(line):
        return f"{found['name']}{found['cause'] or LEFT_OUT}"
    return LEFT_OUT
