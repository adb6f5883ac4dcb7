"""Whether a bundle is whole, and its reports say what its raw data gives."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from horus_rules.api import PathLike
from horus_rules.deliver.contents import HTML, MANIFEST, MARKDOWN, Bundle
from horus_rules.deliver.pages import build_digest, reports
from horus_rules.deliver.reading import UnreadableBundleError, read_bundle
from horus_rules.deliver.recompute import disagreements
from horus_rules.deliver.sums import SUMS, files_in, sha256, wrong_sums
from horus_rules.errors import InputError
from horus_rules.lab.stored import Record
from horus_rules.lab.verify.verdict import Result

_NUMBER = re.compile(r"\d+(?:[,.]\d+)*")
_FIRST_PAGES = {HTML: re.compile(r"(?s)<header.*?<nav>"), MARKDOWN: re.compile(r"(?s)\A.*?\n## 5\. .*?\n## ")}


class Judged(Record):
    experiment: int
    name: str
    result: Result
    ratio: float | None


class Checked(Record):
    problems: list[str]  # none if it holds
    files: int
    sums: str | None  # the SHA-256 of the list of sums, which stands for the whole bundle
    experiments: list[Judged]  # as it claims them
    same_build: bool  # if not, the reports' figures were compared, and not their every word


def check_bundle(folder: PathLike) -> Checked:
    """Raises `InputError` only for a folder that is no bundle, or one of a later version."""
    folder = Path(folder)
    problems, bundle = [*wrong_sums(folder)] if (folder / MANIFEST).is_file() else [], None
    try:
        bundle = read_bundle(folder)
    except UnreadableBundleError:
        raise
    except InputError as error:
        problems.append(f"No verdict could be checked. {error.path.relative_to(folder)}: {error.cause}.")
    same_build = bool(bundle and bundle.manifest.build == build_digest())
    if bundle:
        problems += disagreements(bundle, with_wording=same_build)
        problems += _misreported(bundle, same_build)
    return Checked(
        problems=problems,
        files=len(files_in(folder)),
        sums=sha256(folder / SUMS) if (folder / SUMS).is_file() else None,
        experiments=[
            Judged(experiment=e.id, name=e.design.name, result=e.verdict.result, ratio=e.verdict.ratio)
            for e in (bundle.entries if bundle else ())
        ],
        same_build=same_build,
    )


def _misreported(bundle: Bundle, same_build: bool) -> Iterator[str]:
    try:
        expected = reports(bundle)
    except (LookupError, ValueError, ArithmeticError, AssertionError, TypeError, OSError):
        yield "The bundle's records do not fit together, so its reports cannot be compared with them."
        return
    for name, text in expected.items():
        if not same_build:
            yield from _wrong_figures(bundle, name, set(_NUMBER.findall(expected[MARKDOWN])))
        elif _text(bundle, name) != text:
            yield f"{name} does not say what the bundle's records say."


def _wrong_figures(bundle: Bundle, name: str, known: set[str]) -> Iterator[str]:
    """Another build words and lays out a report in its own way."""
    text = _text(bundle, name)
    if not (page := _FIRST_PAGES[name].search(text)):
        yield f"{name} has no first page."
        return
    shown = html.unescape(re.sub("<[^>]*>", " ", page[0])) if name == HTML else page[0]
    if unknown := [number for number in _NUMBER.findall(shown) if number not in known]:
        yield f"{name} has {unknown[0]} on its first page, which the bundle's records do not give."
    for entry in bundle.entries:
        figures = [entry.verdict.ratio, *(entry.verdict.interval or ())]
        if not all(f"{figure:.3f}" in text for figure in figures if figure):
            yield f"{name} does not have the ratio and the interval of experiment {entry.id}."


def _text(bundle: Bundle, name: str) -> str:
    path = bundle.folder / name
    return path.read_bytes().decode(errors="replace") if path.is_file() else ""
