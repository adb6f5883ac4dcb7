"""Builds the index: the declarations first, then every file, on all cores."""

from functools import partial
from pathlib import Path

import msgspec

from horus_rules import cache
from horus_rules.engines.source.classes import Classes
from horus_rules.engines.source.declarations import Declarations
from horus_rules.engines.source.environment import declared_variables
from horus_rules.engines.source.model import Flag, SourceIndex
from horus_rules.engines.source.package import Package, find_package
from horus_rules.engines.source.scan import Findings, scan
from horus_rules.engines.source.scope import Holders
from horus_rules.errors import InputError
from horus_rules.workers import map_in_order

_FILES_IN_A_BATCH = 40


def build_index(path: Path) -> SourceIndex:
    """From a package folder, a site-packages folder, a checkout or a wheel."""
    package = find_package(path)
    name = cache.key(package.files, cache.fingerprint(package.on_disk())) + ".source"
    index = cache.load(name, lambda file: msgspec.json.decode(cache.unsealed(file.read()), type=SourceIndex))
    if index is None:
        index = _analyse(package)
        cache.store(name, lambda file: file.write(cache.sealed(msgspec.json.encode(index))))
    return index


def _analyse(package: Package) -> SourceIndex:
    texts, layout = package.read(), package.layout
    parsers = package.matching(layout.parsers)
    classes = Classes(texts, parsers)
    declarations = Declarations(classes, layout.arguments, parsers)
    flags = declarations.flags
    if not flags:
        cause = f"no flags are declared in {', '.join(parsers)}"
        raise InputError(
            package.path, cause, "Check that they are intact, and that this Python can parse them."
        )
    tables = package.matching(layout.environment)
    flags |= {flag.name: flag for file in tables for flag in declared_variables(classes, file, texts[file])}
    del classes

    parts = _scan_all(declarations.holders, texts)
    for part in parts:  # a variable outside the engine's table is declared where it is first read
        for (name, file, line), default in part.variable_defaults.items():
            flags.setdefault(name, Flag(name=name, kind="env", default=default, file=file, line=line))
    for part in parts:
        for name, site in dict.fromkeys(part.rewrites):
            unlisted = Flag(name=name, kind="env", file=site.file, line=site.line)
            flags.setdefault(name, unlisted).rewrites.append(site)
        for name, site in dict.fromkeys(part.reads):
            if name in flags and site.file not in tables:
                flags[name].reads.append(site)
    triton = {name for part in parts for name in part.triton_kernels}
    launches = (launch for part in parts for launch in part.launches)
    return SourceIndex(
        engine=layout.engine,
        engine_version=package.version(texts),
        flags=list(flags.values()),
        launches=[launch for launch in launches if "::" in launch.kernel or launch.kernel in triton],
        warnings=[warning for part in parts for warning in part.warnings],
    )


def _scan_all(holders: Holders, texts: dict[str, str]) -> list[Findings]:
    files = list(texts)
    starts = range(0, len(files), _FILES_IN_A_BATCH)
    batches = [{file: texts[file] for file in files[at : at + _FILES_IN_A_BATCH]} for at in starts]
    return [findings for _, findings in map_in_order(partial(scan, holders), batches)]
