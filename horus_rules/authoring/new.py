"""Writes a first rule, which works as it stands, for its author to change."""

import re
from pathlib import Path
from string import Template

from horus_rules.errors import HorusError, InputError, did_you_mean
from horus_rules.lang.blocks import SUBJECTS
from horus_rules.lang.declarations import AREAS
from horus_rules.lang.modules import SUFFIX
from horus_rules.lang.program import compile_program

_TEMPLATES = Path(__file__).parent / "templates"
_USUAL_AREAS = {"devices": "kernels", "hosts": "host", "servers": "scheduling"}


def new_rule(name: str, subject: str = "devices", area: str | None = None) -> str:
    check_rule_name(name)
    if name in compile_program().rules:
        raise HorusError(f"`{name}` is a built-in rule, which yours would replace. Choose another name.")
    if subject not in SUBJECTS:
        raise HorusError(f"A rule cannot run over `{subject}`; choose from {', '.join(SUBJECTS)}.")
    if area is not None and area not in AREAS:
        raise HorusError(f"`{area}` is not an area{did_you_mean(area, AREAS)}")
    template = Template((_TEMPLATES / f"{subject}.txt").read_text(encoding="utf-8"))
    return template.substitute(name=name, area=area or _USUAL_AREAS[subject])


def check_rule_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise HorusError(f"`{name}` cannot name a rule. Use letters, digits and `_`, as in `slow_sampling`.")


def write_rule(name: str, text: str, place: Path) -> Path:
    """`place` is the file if it ends in .horus, and else the folder for it. Nothing is overwritten."""
    path = place if place.suffix == SUFFIX else place / f"{name}{SUFFIX}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        raise InputError(Path(error.filename), "already exists", "Name another place with -o.") from None
    except OSError as error:
        raise InputError(
            path, f"cannot be written ({error.strerror})", "Name another place with -o."
        ) from None
    return path
