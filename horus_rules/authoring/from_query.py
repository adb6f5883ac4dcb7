"""Makes a rule of a query, for its author to go on with."""

import textwrap

from horus_rules.authoring.new import check_rule_name
from horus_rules.errors import HorusError
from horus_rules.lang.functions.intervals import is_event
from horus_rules.lang.ir import Collection
from horus_rules.lang.outline import masked
from horus_rules.lang.program import Program
from horus_rules.lang.reads import tables_read
from horus_rules.lang.types import BOOL

_AREAS = {"kernels": "kernels", "replays": "graphs", "kv_allocations": "kv", "memory": "kv"}
_AREAS |= dict.fromkeys(("gaps", "calls", "spans", "pauses", "copies"), "host")
_EVENTS = """\
  param limit = 0% "The share of the window above which it fires."

  let found = {query}
  let share = {share}

  when share > limit
  bound found
  say "{{count(found)}} events cover {{covered(found)}} ({{share}})."
  else "They cover {{share}} of the window."
  evidence found"""
_ANY = """
  let found = {query}

  when count(found) > 0
  bound None
  say "The query finds {{count(found)}}."
  else "The query finds nothing.\""""
_CONDITION = """
  let holds = {query}

  when holds
  bound None
  say "The condition holds."
  else "The condition does not hold.\""""


def rule_from_query(name: str, query: str, program: Program) -> str:
    """It fires when the query finds anything, or holds."""
    check_rule_name(name)
    if name in program.rules:
        raise HorusError(f"There is a rule `{name}` already. Choose another name.")
    value = program.check_query(query)
    if isinstance(value, Collection):
        body = _EVENTS if all(is_event(branch.element) for branch in value.branches) else _ANY
    elif value.type == BOOL:
        body = _CONDITION
    else:
        raise HorusError("A rule needs a collection or a condition. Compare this value, as in `... > 5%`.")
    read, query = tables_read(value), query.strip()
    area = next((area for table, area in _AREAS.items() if table in read), "scheduling")
    if "\n" in query or masked(query).rstrip() != masked(query):  # a comment would swallow a bracket
        query = f"(\n{textwrap.indent(query, '    ')}\n  )"
    traced = read & {"kernels", "copies", "replays", "gaps", "steps", "calls", "spans", "pauses"}
    window = "run.window" if traced else "sum(s.window for s in servers)"
    clauses = body.format(query=query, share=f"covered(found) / {window}")
    title = name.replace("_", " ").strip().capitalize()
    return f'rule {name} {{\n  area {area}\n  title "{title}"\n{clauses}\n}}\n'
