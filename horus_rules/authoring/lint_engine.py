"""Checks the flags and patches of remedies against an engine's source."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from horus_rules.engines.flags import is_declared, names_of
from horus_rules.engines.source import SourceIndex, build_index
from horus_rules.engines.source.package import Package, find_package
from horus_rules.errors import InputError, did_you_mean
from horus_rules.lang.declarations import FlagChange, Patch, Rule
from horus_rules.lang.source import Problem

# Any other variable may be read by a library, such as NCCL or PyTorch.
_OWN_VARIABLES = ("VLLM_", "SGLANG_", "SGL_")


def engine_problems(rules: Sequence[Rule], path: Path) -> Iterator[Problem]:
    """What the remedies say about the other engine is not judged."""
    index, package = build_index(path), find_package(path)
    engine, declared = " ".join(filter(None, [index.engine, index.engine_version])), _declared_names(index)
    for remedy in (remedy for rule in rules for remedy in rule.remedies):
        for change in remedy.changes:
            if change.engine == index.engine and not _is_declared(change, declared):
                hint = did_you_mean(change.flag, declared) or "; `horus-rules source flags` lists its flags"
                yield Problem(change.place, f"{engine} does not declare `{change.flag}`{hint}")
        for patch in remedy.patches:
            if patch.engine == index.engine and (fault := _fault(patch, package)):
                yield Problem(patch.place, f"in {engine}, {fault}")


def _declared_names(index: SourceIndex) -> set[str]:
    options = (option for flag in index.flags for option in flag.options if option.startswith("--"))
    aliases = (name for flag in index.flags for name in (flag.name, *flag.aliases))
    return {*aliases, *(option[2:].replace("-", "_") for option in options)}


def _is_declared(change: FlagChange, declared: set[str]) -> bool:
    if change.flag.isupper() and not change.flag.startswith(_OWN_VARIABLES):
        return True
    return any(is_declared(name, declared) for name in names_of(change.engine, change.flag))


def _fault(patch: Patch, package: Package) -> str | None:
    file = package.prefix + patch.file
    try:
        times = replace(package, files=[file]).read()[file].count(patch.old)
    except (InputError, KeyError):  # a wheel raises the second
        hint = did_you_mean(patch.file, (each.removeprefix(package.prefix) for each in package.files))
        return f"there is no file `{patch.file}`{hint}"
    if times == 0:
        return "this file does not hold the text to replace; copy it exactly, with its indentation"
    if times > 1:
        return f"this file holds the text to replace {times} times; add the lines around it"
    return None
