"""The pilot file's `[agent]` table: the language model of the specialists. See docs/agents.md."""

from horus_rules.toml_files import Count, Duration, Table
from horus_rules.units import SECOND


class AgentTable(Table):
    model: str
    url: str | None = None
    turns: Count = 20  # this and the next are for one specialist in one consultation
    tokens: Count = 200_000
    timeout: Duration = 300 * SECOND  # of one reply
    run_code: bool = False
