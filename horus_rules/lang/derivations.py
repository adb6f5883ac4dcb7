"""The SQL of each derived table. `functions/` says which columns go in, and which come out."""

from collections.abc import Callable
from dataclasses import dataclass

LONGEST_RANGE = 1_000_000


@dataclass(frozen=True)
class Rows:
    sql: str
    keys: list[str]  # each value of these has a table of its own
    columns: list[str]
    lookup: str | None
    table: Callable[[str], str]  # the name in the store of one of this run's tables

    def keyed(self, *more: str, of: str = "") -> str:
        return ", ".join(of + column for column in (*self.keys, *more))

    def alike(self, one: str, other: str, *more: str) -> str:
        same = (f"{one}.{column} IS NOT DISTINCT FROM {other}.{column}" for column in (*self.keys, *more))
        return " AND ".join(same) or "true"

    def named(self, *prefixes: str) -> list[str]:
        return [column for column in self.columns if column.startswith(prefixes)]

    def apart(self, *more: str) -> str:
        return f"PARTITION BY {self.keyed(*more)}" if self.keys or more else ""


def _group(rows: Rows) -> str:
    return f"SELECT *, count(*) AS count FROM ({rows.sql}) GROUP BY ALL"


def _order(rows: Rows, most: int | None, descending: bool) -> str:
    order = ", ".join([f"key0 {'DESC' if descending else 'ASC'} NULLS LAST", *rows.named("c")])
    numbered = f"SELECT *, row_number() OVER ({rows.apart()} ORDER BY {order}) AS position FROM ({rows.sql})"
    return numbered if most is None else f"{numbered} WHERE key0 IS NOT NULL QUALIFY position <= {most}"


def _range(rows: Rows) -> str:
    high = f"CASE WHEN high - low > {LONGEST_RANGE} THEN error('range') ELSE high END"
    return f"SELECT {rows.keyed(f'unnest(range(low::BIGINT, ({high})::BIGINT)) AS value')} FROM ({rows.sql})"


def _closure(rows: Rows) -> str:
    return f"""WITH RECURSIVE edges AS MATERIALIZED ({rows.lookup}), reached AS (
        SELECT DISTINCT {rows.keyed("node::BIGINT AS node")} FROM ({rows.sql})
        UNION SELECT {rows.keyed("target")} FROM reached JOIN edges ON source = node
    ) SELECT * FROM reached"""


# What is kept from one start up to the next, where each side's intervals so far reach `ours` and `theirs`.
_KEPT = {
    "union": "focus_start AS opens, least(ours, next_start) AS closes",
    "intersection": "focus_start AS opens, least(ours, theirs, next_start) AS closes",
    "difference": "greatest(focus_start, theirs) AS opens, least(ours, next_start) AS closes",
}


def _sweep(rows: Rows, operation: str) -> str:
    """Walks along each lane, and joins the pieces that have the same time left out before them.

    A lane that holds only a host's events stays the host's, and so meets each of its devices.
    """
    apart, so_far = rows.apart("lane"), "ROWS UNBOUNDED PRECEDING"
    return f"""WITH spans AS MATERIALIZED (SELECT * FROM ({rows.sql}) WHERE focus_end > focus_start),
    homes AS MATERIALIZED (
        SELECT {rows.keyed("lane")}, min(owner) AS home FROM spans WHERE side = 0 GROUP BY ALL
    ), laid AS (
        SELECT {rows.keyed("lane", "side", "focus_start", "focus_end")} FROM spans WHERE side = 0
        UNION ALL SELECT {rows.keyed("lane", of="h.")}, side, focus_start, focus_end
        FROM spans s JOIN {rows.table("owners_met")} USING (owner)
        JOIN homes h ON home = met AND {rows.alike("s", "h")} WHERE side = 1
    ), reaches AS (
        SELECT *, lead(focus_start) OVER along AS next_start,
            max(CASE WHEN side = 0 THEN focus_end ELSE focus_start END) OVER along AS ours,
            max(CASE WHEN side = 1 THEN focus_end ELSE focus_start END) OVER along AS theirs
        FROM laid WINDOW along AS ({apart} ORDER BY focus_start {so_far})
    ), pieces AS (
        SELECT *, closes - sum(closes - opens) OVER ({apart} ORDER BY opens {so_far})::BIGINT AS left_out
        FROM (SELECT {rows.keyed("lane")}, {_KEPT[operation]} FROM reaches) WHERE opens < closes
    ) SELECT {rows.keyed("lane", of="h.")}, home, min(opens) AS start, max(closes) AS stop
    FROM pieces p JOIN homes h ON {rows.alike("p", "h", "lane")}
    GROUP BY {rows.keyed("lane", "home", of="h.")}, left_out"""


def _stretches(rows: Rows) -> str:
    """Gives each item the head of its stretch: the latest item that its predecessor does not lead to."""
    along = f"{rows.apart(*rows.named('series_', 'key'))} ORDER BY item"
    once = f"SELECT DISTINCT * FROM ({rows.sql})"
    opened = (
        f"SELECT *, CASE WHEN lag(next) OVER ({along}) = item THEN NULL ELSE item END AS opens FROM ({once})"
    )
    return f"SELECT *, max(opens) OVER ({along} ROWS UNBOUNDED PRECEDING) AS head FROM ({opened})"


def _sequences(rows: Rows, pattern: str) -> str:
    """Marks the matches in each stretch's word as <...>, and works their places out from the pieces."""
    own = rows.keyed("head")
    return f"""WITH placed AS MATERIALIZED (
        SELECT {own}, item, letter, row_number() OVER (PARTITION BY {own} ORDER BY item) AS place
        FROM ({_stretches(rows)})
    ), words AS (
        SELECT {own}, string_split(
            regexp_replace(string_agg(letter, '' ORDER BY place), '{pattern}', '<\\0>', 'g'), '<'
        ) AS pieces FROM placed GROUP BY {own}
    ), pieces AS (
        SELECT {own}, unnest(pieces) AS piece, generate_subscripts(pieces, 1) AS number FROM words
    ), found AS (
        SELECT {own}, instr(piece, '>') - 1 AS width, 1 + coalesce(sum(length(replace(piece, '>', ''))) OVER (
            PARTITION BY {own} ORDER BY number ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ), 0)::BIGINT AS opening FROM pieces QUALIFY width > 0
    ), m AS (SELECT {own}, opening, unnest(range(opening, opening + width)) AS place FROM found)
    SELECT {rows.keyed("item", of="p.")},
        min(item) OVER (PARTITION BY {rows.keyed("head", of="p.")}, opening) AS head
    FROM placed p JOIN m ON {rows.alike("p", "m", "head", "place")}"""


def _spans(rows: Rows) -> str:
    figures = "max(item) AS tail, count(*) AS count, min(start) AS start, max(stop) AS stop"
    return f"SELECT {rows.keyed('head')}, {figures} FROM ({rows.sql}) GROUP BY {rows.keyed('head')}"


DERIVATIONS: dict[str, Callable[..., str]] = {
    "group": _group,
    "order": _order,
    "range": _range,
    "closure": _closure,
    "sweep": _sweep,
    "stretches": _stretches,
    "sequences": _sequences,
    "spans": _spans,
}
