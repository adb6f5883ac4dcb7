"""Mends the invalid JSON that Kineto is known to write."""

import re

# It writes a name without escaping it, so a name ends only where the next key begins.
_NAME = re.compile(rb'("name": ")(.*?)("\s*(?:,\s*"[\w ]+"\s*:|\})|$)', re.MULTILINE)
_UNESCAPED = re.compile(rb'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|["\\\x00-\x1f]')
# A copy of no length has an infinite bandwidth.
_NOT_A_NUMBER = re.compile(rb'(?<=":)\s*-?(?:inf(?:inity)?|nan)(?=\s*[,}])', re.IGNORECASE)


def repair(text: bytes) -> tuple[bytes, int]:
    """The mended text, and how many values were mended."""
    decoded = text.decode(errors="replace")
    repairs = decoded.count("\ufffd") - text.count("\ufffd".encode())

    def escape(name: re.Match[bytes]) -> bytes:
        nonlocal repairs
        if not name[3]:  # it has no end, and was matched so that its line is searched only once
            return name[0]
        escaped = _UNESCAPED.sub(lambda found: found[1] or b"\\u%04x" % ord(found[0]), name[2])
        repairs += escaped != name[2]
        return name[1] + escaped + name[3]

    text, numbers = _NOT_A_NUMBER.subn(b"null", _NAME.sub(escape, decoded.encode()))
    return text, repairs + numbers
