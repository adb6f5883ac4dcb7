"""The GPUs' ceilings: `rules/lib/hardware.toml`, and a user's files of the same form laid over it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from horus_rules.errors import HorusError, InputError, did_you_mean
from horus_rules.resources import LIBRARY
from horus_rules.toml_files import read_toml

VERSION = 1
_FORM = "docs/costs.md gives the form of a hardware file."
_Positive = Annotated[float, msgspec.Meta(ge=1e-3, le=1e6)]
_Share = Annotated[float, msgspec.Meta(ge=0.01, le=1)]
T = TypeVar("T", bound=msgspec.Struct)


class Assumptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    memory_efficiency: _Share
    compute_efficiency: _Share
    link_efficiency: _Share
    collective_latency_us: _Positive
    storage_gb_per_s: _Positive


class Gpu(Assumptions, frozen=True, kw_only=True):
    key: str
    name: Annotated[str, msgspec.Meta(min_length=1)]
    match: str
    source: str
    vendor: str | None = None
    architecture: str | None = None
    compute_capability: _Positive | None = None
    memory_gib: _Positive
    memory_gb_per_s: _Positive
    bf16_tflops: _Positive
    fp8_tflops: _Positive | None = None
    int8_tflops: _Positive | None = None
    fp4_tflops: _Positive | None = None
    link: Literal["nvlink", "infinity_fabric", "pcie"] | None = None
    link_gb_per_s: _Positive | None = None

    def matches(self, name: str) -> bool:
        is_slice = " MIG " in name and "MIG" not in self.match  # it has only part of the peaks
        return not is_slice and bool(re.search(self.match, name, re.IGNORECASE))

    def tflops(self, precision: str) -> tuple[str, float]:
        """The key and peak for multiplying in a precision. One that the GPU lacks is widened to 16 bits."""
        key = f"{precision}_tflops"
        return (key, peak) if (peak := getattr(self, key, None)) else ("bf16_tflops", self.bf16_tflops)


class Catalogue:
    def __init__(self, own_files: Sequence[Path] = ()) -> None:
        assumed: dict[str, Any] = {}
        entries: dict[str, dict[str, Any]] = {}
        for path in (LIBRARY / "hardware.toml", *own_files):
            assumptions, gpus = _read(path)
            assumed |= assumptions
            _checked(path, "assumptions", assumed, Assumptions)
            # A later file's new GPUs are tried first. Of a known one it changes only the keys given.
            entries = {key: {} for key in gpus if key not in entries} | entries
            for key, entry in gpus.items():
                entries[key] |= entry
                _check_pattern(path, _checked(path, f"gpu.{key}", assumed | entries[key] | {"key": key}, Gpu))
        self.gpus = {
            key: msgspec.convert(assumed | each | {"key": key}, Gpu) for key, each in entries.items()
        }

    def find(self, name: str) -> Gpu | None:
        """By its key, or by its name as a trace, a log or a person writes it."""
        plain = re.sub(r"[\s_-]+", " ", name).strip()
        matching = (gpu for gpu in self.gpus.values() if gpu.matches(plain))
        return self.gpus.get(name) or self.gpus.get(name.lower()) or next(matching, None)

    def named(self, name: str) -> Gpu:
        if gpu := self.find(name):
            return gpu
        known = ", ".join(sorted(self.gpus))
        raise HorusError(f"No GPU is known as `{name}`. Choose from {known}, or add it with --hardware FILE.")


def _read(path: Path) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    document = read_toml(path)
    if document.get("version") != VERSION:
        stated = repr(document["version"]) if "version" in document else "missing"
        cause = f"`version` is {stated}, and this release reads the number {VERSION}"
        raise InputError(path, cause, f"Start the file with `version = {VERSION}`.")
    for key in sorted(document.keys() - {"version", "assumptions", "gpu"}):
        raise InputError(path, f"`{key}` is not `version`, `assumptions` or `gpu`", _FORM)
    assumptions, gpus = (_table(path, key, document.get(key, {})) for key in ("assumptions", "gpu"))
    return assumptions, {key: _table(path, f"gpu.{key}", entry) for key, entry in gpus.items()}


def _table(path: Path, key: str, value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(path, f"`{key}` is not a table", _FORM)
    return value


def _checked(path: Path, table: str, values: dict[str, Any], kind: type[T]) -> T:
    for key in sorted(values.keys() - set(kind.__struct_fields__)):
        hint = did_you_mean(key, set(kind.__struct_fields__) - {"key"}).rstrip("?")
        raise InputError(
            path, f"`{table}.{key}` is not a known key{hint.replace('did you mean', 'try')}", _FORM
        )
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        problem = problem.replace("Object missing required field", "it lacks").replace("Expected", "expected")
        raise InputError(path, f"`{table}{place.rstrip('`')}`: {problem}", _FORM) from None


def _check_pattern(path: Path, gpu: Gpu) -> None:
    try:
        if re.search(gpu.match, ""):
            raise InputError(
                path, f"`gpu.{gpu.key}.match` matches an empty name, and so may match any", _FORM
            )
    except re.error as error:
        raise InputError(
            path, f"`gpu.{gpu.key}.match` is not a regular expression ({error})", _FORM
        ) from None
