"""Writes random well-typed expressions.

A type is a unit, a table's name, "interval", or a tuple: ("choice", words), ("many", type),
("record", fields), ("group", key, element) or ("stretch", table). `names` gives the type of each name.
"""

import re
from functools import cache

from horus_rules.graph.members import Field, One
from horus_rules.graph.schema import NODES

from .graphs import CHOICES_USED, OWNERS, TEXTS
from .world import COLLECTIONS

QUANTITIES = ("duration", "duration", "number", "number", "share", "bytes")
FAMILY = ("choice", NODES["kernels"].members["family"].choices)
PLAIN = (*QUANTITIES, "bool", "text", FAMILY)
TABLES = (*["kernels"] * 8, *["devices", "steps"] * 3, *OWNERS, "spans", "calls", "gaps", "samples", "flags")
EVENTS = ("kernels", "kernels", "kernels", "gaps", "calls", "spans", "steps", "batches", "interval")
SERIES = [table for table, node in NODES.items() if node.series] + ["kernels"] * 4
CHAINS = {
    "kernels": ("next", "previous", "peers"),
    "spans": ("parent", "children"),
    "steps": ("next",),
    "flags": ("causes", "effects"),
}
LITERALS = {
    "duration": ("1ns", "2ns", "4ns", "10ns", "20ns", "0ns", "0.003us"),
    "number": ("0", "1", "2", "3", "0.5", "2.5"),
    "share": ("25%", "50%", "100%", "10%"),
    "bytes": ("1B", "3B", "1KiB"),
    "bool": ("true", "true", "false"),
    "text": tuple('"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' for text in TEXTS),
}
PATTERNS = (r'"\d+"', '"^n"', '"m|;"', r'"_(\d+)x"', '"(z)?e"', '"\'"', '"."')
SEQUENCES = ("A B", "A+", "A B? C", ". A", "(A | B)+ C?", "[A B]{2}", "[^A] .*", "A* B", ".{1,2}", "A | A B")
WORDS = {
    "order": ("<", "<=", ">", ">=", "==", "!="),
    "equal": ("==", "!="),
    "in": ("in", "not in"),
    "few": ("1", "2", "3"),
    "percent": ("0%", "25%", "90%", "100%"),
    "pattern": PATTERNS,
    "release": ('"0.9"', '"0.15"', '"0.5.10"', '"1"'),
}
# In a form, <T> is a value of the type at hand and <*T> a collection; <Q> is any quantity, <S> any scalar.
HOLE = re.compile(r"<([*\w ]+)>")

_LONGEST = 380
_TIMES = dict.fromkeys(("start", "end", "duration"), "duration")


@cache
@cache
def members(kind):
    match kind:
        case "interval":
            return _TIMES
        case "record", fields:
            return dict(fields)
        case "group", key, element:
            return {"key": key, "count": "number", "items": ("many", element)}
        case "stretch", table:
            return _TIMES | {"first": table, "last": table, "count": "number", "items": ("many", table)}
    found = {}
    for name, member in NODES[kind].members.items() if kind in NODES else ():
        if isinstance(member, One):
            found[name] = member.target
        elif not isinstance(member, Field):
            found[name] = ("many", _target(member))
        elif name not in COLLECTIONS:
            unit = {"count": "number", "setting": "text"}.get(member.unit, member.unit)
            found[name] = ("choice", member.choices) if member.choices else unit
    return found


def _target(edge):
    return NODES[edge.target].members[edge.then].target if edge.then else edge.target


def is_scalar(kind):
    return kind != "interval" and (isinstance(kind, str) or kind[0] == "choice")


class Writer:
    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self._definitions = {}  # each one's parameter types and result type
        self._may_compare_runs = True

    def rule_file(self):
        """Its last let is the expression to compare. Long ones take much time, and find little more."""
        while len(text := self._rule_file()) > _LONGEST + _LONGEST // 2 * len(self._definitions):
            pass
        return text

    def _rule_file(self):
        lines, names, self._definitions = [], {}, {}
        self._may_compare_runs = False  # these may be used inside `baseline`
        for name in ("f", "g")[: self.pick([0, 0, 0, 1, 2])]:
            lines.append(self._definition(name))
        lines.append('rule probe { area host title "" when true bound None say ""')
        for name in ("p", "q")[: self.pick([0, 0, 1, 2])]:
            kind = self.pick([("many", self.pick(TABLES)), ("many", self.kind()), self.kind()])
            lines.append(f"let {name} = {self.of(kind, names, 2)}")
            names = names | {name: kind}
        self._may_compare_runs = True
        kind = self.pick([self.pick(PLAIN), self.pick(PLAIN), self.kind()])
        depth = self.pick([2, 3, 3, 3, 4, 4])
        result = self.pick([self.one, self.many, self.loop, self.loop, self.loop])(kind, names, depth)
        if self.chance(0.12):  # deep inside another expression, a wrong interval seldom changes the result
            kind = self.pick(["interval", "interval", ("stretch", self.pick(SERIES))])
            total = self._fill("covered(<events>)", "duration", names, 0)
            result = self.pick([self.many(kind, names, 0), self.many(kind, names, 1), total])
        return "\n".join([*lines, f"let result = {result}", "}"])

    def _definition(self, name):
        table, result = self.pick(TABLES), self.pick([*QUANTITIES, "bool", ("many", "kernels")])
        parameters = {"xs": ("many", table), "x": self.pick(["duration", table])}
        spelled = NODES[table].name if parameters["x"] == table else "Duration"
        inside = parameters | {"a": table, "b": table}
        rows = f"for a in xs for b in xs if {self.one('bool', inside, 1)}"
        body = self.of(result, parameters, 2)
        if result in QUANTITIES:
            body = f"sum({self.one(result, inside, 1)} {rows}) + {body}"
        self._definitions[name] = (parameters.values(), result)
        return f"def {name}(xs: [{NODES[table].name}], x: {spelled}) = {body}"

    def kind(self, depth=2):
        simple = [self.pick(TABLES), self.pick(TABLES), self.pick(PLAIN), self.pick([*NODES][1:])]
        if not depth or self.chance(0.6):
            return self.pick(simple)
        fields = (("u", self.pick(PLAIN)), ("v", self.kind(depth - 1)), ("xs", ("many", self.pick(TABLES))))
        group = ("group", self.key(), self.kind(depth - 1))
        record = ("record", fields[: self.pick([1, 2, 2, 3])])
        return self.pick([record, group, group, "interval", ("stretch", self.pick(SERIES))])

    def key(self):
        pair = ("record", (("u", self.pick(PLAIN)), ("v", self.pick(PLAIN))))
        return self.pick([*PLAIN, FAMILY, "devices", "steps", pair])

    def chance(self, share):
        return self.random.random() < share

    def of(self, kind, names, depth):
        return self.many(kind[1], names, depth) if kind[0] == "many" else self.one(kind, names, depth)

    def path(self, wanted, names):
        """A name, or fields and edges from one. Later names are likelier."""
        for _ in range(12 if names else 0):
            text = self.pick([*names, *[*names][-1:] * 2])
            kind = names[text]
            for _ in range(3):
                if kind == wanted and self.chance(0.7):
                    return text
                fitting = [name for name, each in members(kind).items() if each == wanted]
                if fitting and self.chance(0.75):
                    return f"{text}.{self.pick(fitting)}"
                if not (onward := [name for name, each in members(kind).items() if members(each)]):
                    break
                step = self.pick(onward)
                text, kind = f"{text}.{step}", members(kind)[step]
        return None

    def one(self, kind, names, depth):
        if (depth <= 0 or self.chance(0.2)) and self.chance(0.9) and (path := self.path(kind, names)):
            return path
        if depth <= 0 and (kind in LITERALS or kind[0] == "choice"):
            return self.pick(LITERALS.get(kind) or [f'"{word}"' for word in kind[1][:CHOICES_USED]])
        forms = self._forms(kind) if depth > 0 or not is_scalar(kind) else []
        if depth > 0 and is_scalar(kind) and (not forms or self.chance(0.2)):
            forms = ["(<T> if <bool> else <T>)", "(<T> if <bool> else None)", "coalesce(<T>, <T>)"]
            forms += ["commonest(<*T>)", "optional(<T>)", "min(<by T>)", "max(<by T>)", "<field>", "<field>"]
        if depth > 0 and kind in PLAIN and self._may_compare_runs and self.chance(0.08):
            forms = ["<baseline>"]
        forms = [*forms, *self._calls(kind, depth)] or ["max(<by T>)"]
        return self._fill(self.pick(forms), kind, names, depth - 1)

    def _forms(self, kind):
        if kind in QUANTITIES:
            statistics = [f"{name}(<*T>)" for name in ("sum", "sum", "mean", "median", "stdev", "min", "max")]
            arithmetic = [
                "(<T> + <T>)",
                "(<T> - <T>)",
                "(-<T>)",
                "abs(<T>)",
                "mod(<T>, <T>)",
                "min(<T>, <T>)",
            ]
            scaled = ["(<T> * <number>)", "(<T> / <number>)"] * (kind in ("duration", "bytes"))
            common = [*statistics, *arithmetic, *scaled, "max(<T>, <T>, 0)", "percentile(<*T>, <percent>)"]
            return common + {
                "duration": ["covered(<events>)"] * 9 + ["covered(<*samples>)", "(<T> * <share>)"],
                "share": ["(<duration> / <duration>)", "(<bytes> / <bytes>)"] * 3,
                "number": ["count(<things>)"] * 12
                + ["floor(<T>)", "ceil(<T>)", "round(<T>)", "log2(<T>)", "pow(<T>, min(<T>, 3))"]
                + ["number(<text>)", "number(<share>)", "number(<T> / <T>)", "(<T> * <T>)"],
            }.get(kind, [])
        match kind:
            case "bool":
                return [
                    *["(<Q> <order> <Q>)", "(<S> <equal> <S>)", "(<S> <in> <*S>)"] * 3,
                    *("(<Q> <order> <Q> <order> <Q>)", "(<T> and <T>)", "(<T> or <T>)", "(not <T>)"),
                    *("(<any> is None)", "(<any> is not None)", "any(<*T>)", "all(<*T>)", "<setting>"),
                    *("(<word> <in> <word>)", "matches(<word>, <pattern>)", "<version>", "<literal test>"),
                ]
            case "text":
                return ["extract(<word>, <pattern>)", "coalesce(<family>, <T>)", "<field>"]
            case "interval":
                return ["interval(<event>, <duration>, <duration>)"] * 4 + ["longest(<*T>)", "min(<by T>)"]
            case "record", _:
                return ["<record>"] * 4 + ["max(<by T>)"]
        is_event = kind in NODES and NODES[kind].is_event
        return ["longest(<*T>)", "min(<by T>)", "max(<by T>)", "<field>"] if is_event else []

    def many(self, kind, names, depth):
        if depth <= 0 or self.chance(0.25):
            if self.chance(0.75) and (path := self.path(("many", kind), names)):
                return path
            if kind in NODES:
                return kind
        forms = {
            "interval": [
                "union(<events>)",
                *["intersection(<events>, <events>)", "difference(<events>, <events>)"] * 2,
            ],
            "number": ["range(max(<T>, -1), min(<T> + 2, 4))"],
            "group": ["<groups>"] * 6,
            "stretch": ["<stretches>"] * 6,
        }.get(kind if isinstance(kind, str) else kind[0], [])
        if depth > 0:
            forms += ["<loop>"] * 5 + ["sorted(<by T>)", "top(<few>, <by T>)"]
            forms += ["(<*T> + <*T>)", "[<T>, <T>]", "[<T>]"] * is_flat(kind)
            forms += ["distinct(<*T>)"] * (is_scalar(kind) or kind == "interval")
            forms += ["sorted(<*T>)", "top(<few>, <*T>)", "(<*T> + [])", "[<T>, None]"] * (kind in PLAIN)
            forms += ["transitive(<T>.<chain>)"] * 2 * (kind in CHAINS) + self._calls(("many", kind), depth)
        return self._fill(self.pick(forms or ["<loop>"]), kind, names, depth - 1)

    def loop(self, kind, names, depth, key=None):
        """A comprehension, which has no brackets if it has a key."""
        clauses = []
        for _ in range(self.pick([1, 1, 1, 2]) if depth > 0 else 1):
            own = not clauses and kind not in PLAIN and (kind in NODES or depth > 0 or not is_flat(kind))
            over = kind if own and self.chance(0.8) else self.kind() if depth > 0 else self.pick(TABLES)
            name = self.pick("abcde")
            clauses.append(f"for {name} in {self.many(over, names, depth - 1)}")
            names = {each: names[each] for each in names if each != name} | {name: over}
            if self.chance(0.3):
                clauses.append(f"if {self.one('bool', names, min(depth - 1, 2))}")
        itself = [name for name in names if names[name] == kind and kind not in PLAIN]
        item = itself[-1] if itself and self.chance(0.7) else self.one(kind, names, depth - 1)
        text = " ".join([item, *clauses])
        return f"{text} by {self.one(key, names, min(depth - 1, 2))}" if key else f"[{text}]"

    def _calls(self, kind, depth):
        return [
            f"<call {name}>" for name, (_, each) in self._definitions.items() if each == kind and depth > 0
        ] * 4

    def _fill(self, form, kind, names, depth):
        kinds = {
            "T": kind,
            "Q": self.pick(QUANTITIES),
            "S": self.pick([*PLAIN, *TABLES[::4]]),
            "family": FAMILY,
        }
        kinds |= {"any": self.kind(), "word": self.pick(["text", FAMILY]), "event": self.pick(EVENTS)}
        return HOLE.sub(lambda hole: self._hole(hole[1], kinds, names, depth), form)

    def _hole(self, hole, kinds, names, depth):
        kind = kinds["T"]
        if hole in WORDS:
            return self.pick(WORDS[hole])
        match hole.split():
            case ["chain"]:
                return self.pick(CHAINS[kind])
            case ["loop"]:
                return self.loop(kind, names, depth + 1)
            case "by", _:
                return self.loop(kind, names, depth + 1, key=self.pick(PLAIN))
            case ["groups"]:
                return f"group({self.loop(kind[2], names, depth + 1, key=kind[1])})"
            case ["stretches"]:
                return self._stretches(kind[1], names, depth)
            case ["things"]:
                return self.many(
                    self.pick([each for each in (self.kind(), "kernels") if each != "bool"]), names, depth
                )
            case ["events"]:
                sides = [self.pick([*EVENTS, ("stretch", "kernels")]) for _ in range(self.pick([1, 1, 2]))]
                return " + ".join(self.many(each, names, depth) for each in sides)
            case ["record"]:
                return (
                    "(" + ", ".join(f"{name}: {self.of(each, names, depth)}" for name, each in kind[1]) + ")"
                )
            case ["field"]:
                holders = (each for each in (self.kind(), *TABLES) if kind in members(each).values())
                holder = next(holders, ("record", (("u", kind),)))
                name = self.pick([name for name, each in members(holder).items() if each == kind])
                return f"{self.one(holder, names, depth)}.{name}"
            case ["setting"]:
                return f"({self.one('flags', names, depth)}.effective and true)"
            case ["version"]:
                whose = self.pick(["run", self.one("servers", names, depth)])
                return f"({whose}.version {self.pick(WORDS['order'])} {self.pick(WORDS['release'])})"
            case "literal", _:
                word = kinds["word"]
                return f"({self.one(word, names, 0)} {self.pick(WORDS['equal'])} {self.one(word, {}, 0)})"
            case ["baseline"]:
                return self._baseline(kind, names, depth)
            case "call", name:
                return (
                    f"{name}({', '.join(self.of(each, names, depth) for each in self._definitions[name][0])})"
                )
        wanted = kinds.get(hole.lstrip("*"), hole.lstrip("*"))
        return (self.many if hole[0] == "*" else self.one)(wanted, names, depth)

    def _stretches(self, table, names, depth):
        over, inside = self.many(table, names, depth), names | {"s": table}
        choices = [name for name, each in members(table).items() if each[0] == "choice"][:1]
        if choices and self.chance(0.45):
            words = members(table)[choices[0]][1] * 2
            pattern = self.pick(SEQUENCES).translate(dict(zip(b"ABC", words, strict=False)))
            return f'sequences(s for s in {over} by s.{choices[0]}, "{pattern}")'
        key = self.one(self.pick(["bool", self.key()]), inside, min(depth, 1))
        return f"stretches({over})" if self.chance(0.5) else f"stretches(s for s in {over} by {key})"

    def _baseline(self, kind, names, depth):
        """Only lets, plain values and owners mean anything in another run, and the items of a group."""
        seen = {name: each for name, each in names.items() if name in "pq" or each in (*PLAIN, *OWNERS)}
        self._may_compare_runs = False
        if self.chance(0.3):
            key, table = self.pick(PLAIN), self.pick(TABLES)
            groups = f"group(a for a in {table} by {self.one(key, {'a': table}, 0)})"
            body = self.one(kind, {"h": ("group", key, table)}, depth)
            text = f"commonest(baseline({body} if count(h.items) > 0 else None) for h in {groups})"
        else:
            # An owner is read for certain or not at all, since one with no counterpart makes all missing.
            read = "".join(
                f"{name} is not None and "
                for name, each in seen.items()
                if each in OWNERS and name not in "pq"
            )
            text = f"baseline({self.one(kind, seen, depth + 1)} if {read}run.window > 0 else None)"
        self._may_compare_runs = True
        return text


def is_flat(kind):
    """Whether it holds no collection. Only such elements can be put together from several sources."""
    if kind[0] == "record":
        return all(is_flat(each) for _, each in kind[1])
    return kind[0] not in ("many", "group", "stretch")
