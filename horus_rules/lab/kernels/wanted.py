"""Which template is wanted at which shapes: by a finding's remedy, or as typed."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from horus_rules.diagnose.report import Report
from horus_rules.errors import HorusError, did_you_mean
from horus_rules.lab.kernels.catalogue import Template, template_named
from horus_rules.lab.kernels.harness.records import Shape

_MOST_SHAPES = 256


@dataclass(frozen=True)
class Wanted:
    template: Template
    shapes: list[tuple[Shape, float | None]]  # each with its share of the traced window, if that is known
    engine: str | None = None
    rule: str | None = None
    bound: float | None = None

    def changed(self, texts: Sequence[str]) -> "Wanted":
        """With `--set`. Of several values, only the traced one keeps its share."""
        changes = _parsed(" ".join(texts), len(self.shapes))
        shapes = [
            (shape | change, share if _as_traced(shape, change, changes) else None)
            for shape, share in self.shapes
            for change in changes
        ]
        return replace(self, shapes=shapes)


def as_typed(template: str, texts: Sequence[str]) -> Wanted:
    return Wanted(template_named(template), [(shape, None) for text in texts for shape in _parsed(text)])


def from_finding(report: Report, rule: str | None) -> Wanted:
    """With no `rule`, the only finding whose remedy is a kernel."""
    proposed = {
        finding.rule: (finding, remedy.kernel)
        for finding in report.findings
        for remedy in reversed(finding.remedies)
        if remedy.kernel
    }
    if rule is None and len(proposed) == 1:
        (rule,) = proposed
    if rule not in proposed:
        if not proposed:
            raise HorusError(
                "no finding on these inputs has a kernel for its remedy. Give --template and --shape."
            )
        problem = (
            f"`{rule}` proposes no kernel on these inputs" if rule else "several findings propose a kernel"
        )
        raise HorusError(f"{problem}. Give --rule one of: {', '.join(proposed)}.")

    finding, kernel = proposed[rule]
    wanted = from_arguments(kernel.template, kernel.arguments)
    return replace(wanted, engine=report.run.engine, rule=rule, bound=finding.bound)


def from_arguments(name: str, arguments: Mapping[str, Any]) -> Wanted:
    """Those of a `kernel` remedy."""
    template, common = template_named(name), dict(arguments)
    listed = common.pop("shapes", [{}])
    shapes = []
    for each in listed if isinstance(listed, list) else [listed]:
        fields = common | (each if isinstance(each, dict) else _dimensions(each, template))
        share = fields.pop("share", None)
        shapes.append(({key: _whole(value) for key, value in fields.items() if value is not None}, share))
    if not shapes:
        raise HorusError(
            f"the inputs do not show at what shapes {name} is wanted. Add the model's config.json to them, "
            "or give --template and --shape."
        )
    return Wanted(template, shapes)


def require_fields(template: Template, shape: Shape) -> None:
    known = [*template.required, *template.defaults]
    for name in shape.keys() - set(known):
        raise HorusError(f"a shape of {template.name} has no `{name}`{did_you_mean(name, known)}")
    if missing := [name for name in template.required if name not in shape]:
        raise HorusError(
            f"a shape of {template.name} lacks {' and '.join(missing)}. Add --set {missing[0]}=N, or add the "
            "model's config.json to a trace."
        )


def _parsed(text: str, times: int = 1) -> list[Shape]:
    """`m=1,2 n=4096` is two shapes."""
    choices: dict[str, list[Any]] = {}
    for word in text.split():
        name, _, values = word.partition("=")
        if not name or "=" in values or not all(values.split(",")):
            raise HorusError(f'`{word}` is not NAME=VALUE. Write a shape as "m=1,2,4 n=4096 k=4096".')
        choices[name] = [_value(value) for value in values.split(",")]
        if (times := times * len(choices[name])) > _MOST_SHAPES:
            raise HorusError(f"`{text}` makes more than {_MOST_SHAPES} shapes. Give fewer values.")
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def _value(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text.lower()), int | float):
            return value
    return text.lower()


def _as_traced(shape: Shape, change: Shape, changes: list[Shape]) -> bool:
    varied = (name for name in change if any(other[name] != change[name] for other in changes))
    return all(shape.get(name) == change[name] for name in varied)


def _dimensions(text: object, template: Template) -> Shape:
    """A kernel's `shape` field: `[[rows, width]]`, or `[[m, k], [k, n]]`."""
    with suppress(ValueError):
        match json.loads(str(text)), template.required:
            case [[m, k], [_, n]], ["m", "n", "k", *_]:
                return {"m": m, "n": n, "k": k}
            case [[rows, width], *_], ["rows", "width"]:
                # An activation's shape is its input's, which is twice as wide as its output.
                return {"rows": rows, "width": width // 2 if template.name == "silu_mul_quant" else width}
    raise HorusError(f"`{text}` is not a shape of {template.name}. In the rule, give records of its fields.")


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value
