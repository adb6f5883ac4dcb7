"""Damages a good input: its bytes, its lines, its numbers or its values."""

import re
import sqlite3
from contextlib import closing, suppress

NUMBERS = [
    b"0",
    b"-1",
    b"0.5",
    b"1e308",
    b"1e999",
    b"-1e30",
    b"9" * 19,
    b"9" * 400,
    b"9" * 5000,
    b"NaN",
    b"2147483648",
]
VALUES = [
    b"null",
    b"true",
    b'""',
    b'"x"',
    b"[]",
    b"{}",
    b"[[1]]",
    b'{"a": 1}',
    b'"\\ud800"',
    b'"\\u0000"',
    b"7",
]
SCRAPS = [*(bytes([byte]) for byte in b"\0\xff\r\n\t\"'\\,:=.()[]{}%~"), "²٣".encode(), b"[" * 2000]
CELLS = [None, -1, 0, 2**63 - 1, -(2**63), 0.5, 1e300, "", "text", b"\xff"]
_NUMBER = re.compile(rb"-?\d+(?:\.\d+)?")
_VALUE = re.compile(rb"""(?<=[:=]) ?(?:"[^"\n]*"|'[^'\n]*'|\[[^\[\]\n]*\]|\{[^{}\n]*\}|[\w.+-]+)""")


def mutated(data, random):
    for _ in range(random.choice((1, 1, 2, 4))):
        data = random.choice((_number, _number, _value, _value, _bytes, _lines))(data, random) or data
    return data


def _replaced(pattern, choices, data, random):
    if not (found := list(pattern.finditer(data))):
        return data
    start, end = random.choice(found).span()
    return data[:start] + random.choice(choices) + data[end:]


def _number(data, random):
    return _replaced(_NUMBER, NUMBERS, data, random)


def _value(data, random):
    return _replaced(_VALUE, VALUES, data, random)


def _bytes(data, random):
    start = random.randrange(len(data))
    end = start + random.choice((0, 1, 8, 200, len(data)))
    return data[:start] + random.choice((b"", data[start:end] * 2, random.choice(SCRAPS))) + data[end:]


def _lines(data, random):
    lines = data.splitlines(keepends=True)
    line = lines.pop(random.randrange(len(lines)))
    for _ in range(random.randrange(3)):
        lines.insert(random.randint(0, len(lines)), line)
    return b"".join(lines)


def mutated_database(data, random):
    if random.random() < 0.2:
        at = random.randrange(len(data) - 16)
        return data[:at] + random.randbytes(16) + data[at + 16 :]
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.deserialize(data)
        columns = (
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        )
        for table, column in random.sample(database.execute(columns).fetchall(), 3):
            update = f'UPDATE {table} SET "{column}" = :cell'
            changes = [update, *[f"{update} WHERE rowid = 1"] * 2, f'ALTER TABLE {table} DROP "{column}"']
            changes.append(random.choice((f"DELETE FROM {table}", f"DROP TABLE {table}")))
            with suppress(sqlite3.Error):  # a constraint forbids it
                database.execute(random.choice(changes), {"cell": random.choice(CELLS)})
        return database.serialize()
