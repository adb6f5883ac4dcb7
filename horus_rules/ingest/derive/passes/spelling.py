"""Parses a step that is spelt with a letter for each kernel that shows the model's structure.

    G  a matrix multiply            A  attention           N  a norm, or a collective that ends a block
    H  one on another stream        L  linear attention    a  an activation
    M  the experts' one             S  sampling            ^  the step's start

A dense layer reads `N G A G N GaG`. What fits no form below gets no role.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from horus_rules.graph.table import MISSING, Array, missing
from horus_rules.graph.vocabulary import Role, Stage

Roles = tuple[int, ...]

# Chunked latent attention expands its cache between two attention kernels of one layer.
_CORE = re.compile(r"[AL](?:[Na]*[GH]?[Na]*[AL])*")
# The head and what samples from it. A router may look the same, but experts follow it.
_END_OF_PASS = re.compile(r"N[GH][Na]*S(?:[Na]*S)*(?![^AL]*M)")
_BETWEEN_CORES = re.compile(r"[Na]*(?P<outputs>[GH]+)N+(?P<mlp>(?:.*M)?[^N]*)(?P<norms>N*)(?P<rest>.*)")
_HEAD = re.compile(r"[GH][NSa]*")
_MATMUL = re.compile(r"[GHM]")

# By the multiplies before and after the attention kernel.
_ATTENTION: dict[tuple[str, str], tuple[Roles, Roles]] = {
    ("G", "G"): ((Role.QKV,), (Role.OUTPUT,)),
    ("GGG", "G"): ((Role.QUERY, Role.KEY, Role.VALUE), (Role.OUTPUT,)),
    ("GNGG", "GG"): ((Role.QKV_DOWN, Role.Q_UP, Role.K_ABSORB), (Role.V_ABSORB, Role.OUTPUT)),
}
_LATENT_ATTENTION = {
    ("GNGG", "GG"): _ATTENTION["GNGG", "GG"],
    ("GNGNG", "GG"): _ATTENTION["GNGG", "GG"],
    ("GNG", "G"): ((Role.QKV_DOWN, Role.Q_UP), (Role.OUTPUT,)),
    ("GNGG", "G"): ((Role.QKV_DOWN, Role.Q_UP, Role.KV_UP), (Role.OUTPUT,)),
    ("GNGNG", "G"): ((Role.QKV_DOWN, Role.Q_UP, Role.KV_UP), (Role.OUTPUT,)),
}
_DENSE_MLP: dict[str, Roles] = {
    "GaG": (Role.GATE_UP, Role.DOWN),
    "GG": (Role.GATE_UP, Role.DOWN),
    "GaGG": (Role.GATE, Role.UP, Role.DOWN),
    "GGaG": (Role.GATE, Role.UP, Role.DOWN),
}
_SHARED = (Role.SHARED_GATE_UP, Role.SHARED_DOWN)
_BESIDE_EXPERTS: dict[str, Roles] = {
    "G": (Role.ROUTER,),
    "GaGG": (*_SHARED, Role.ROUTER),
    "GGaG": (Role.ROUTER, *_SHARED),
}
_EXPERTS: dict[int, Roles] = {1: (Role.EXPERTS,), 2: (Role.EXPERT_GATE_UP, Role.EXPERT_DOWN)}


@dataclass
class Parse:
    """The arrays have an entry for each letter."""

    stage: Array
    layer: Array
    role: Array
    layers: int = MISSING  # of the served model
    draft_passes: int = MISSING


def parse_step(letters: str, drafting: bytes, latent: bool) -> Parse:
    """`drafting` has a byte for each letter: 1 where the engine's ranges say that a drafter ran it."""
    size = len(letters)
    parse = Parse(np.full(size, Stage.TARGET, np.int8), missing(size, np.int16), missing(size, np.int8))
    passes = _passes(letters, drafting)
    depths = [len(_CORE.findall(letters, *each)) for each in passes]
    if 1 in drafting:
        drafts = [bool(drafting[first]) for first, _ in passes]
    elif max(depths) > 1 and depths.count(max(depths)) == 1:
        drafts = [0 < depth < max(depths) for depth in depths]
    else:  # no pass stands out as the served model's
        passes, depths, drafts = [(0, size)], [sum(depths)], [False]

    for (first, stop), draft in zip(passes, drafts, strict=True):
        text = letters[first:stop]
        parse.layer[first:stop], roles = _parse_pass(text, latent, draft)
        parse.role[[first + matmul.start() for matmul in _MATMUL.finditer(text)]] = roles
        if draft:
            parse.stage[first:stop] = Stage.DRAFT
        elif end := _END_OF_PASS.search(text):
            parse.stage[first + text.index("S", end.start()) : stop] = Stage.SAMPLER
    if layers := sum(depth for depth, draft in zip(depths, drafts, strict=True) if not draft):
        parse.layers = layers
        parse.draft_passes = sum(depth > 0 for depth, draft in zip(depths, drafts, strict=True) if draft)
    if letters[0] == "^":
        parse.stage[0] = Stage.PREPARE
    return parse


def _passes(letters: str, drafting: bytes) -> list[tuple[int, int]]:
    last_core = max(letters.rfind("A"), letters.rfind("L"))
    cuts = {end.end() for end in _END_OF_PASS.finditer(letters) if end.end() <= last_core}
    cuts |= {run.end() for run in re.finditer(rb"\x00+|\x01+", drafting)}
    return list(pairwise(sorted({0, *cuts})))


def _parse_pass(letters: str, latent: bool, draft: bool) -> tuple[Array, list[int]]:
    """The layer of each letter, and the role of each matrix multiply."""
    layer = missing(len(letters), np.int16)
    cores = list(_CORE.finditer(letters))
    if not cores:
        return layer, [*_unknown(letters)]
    inputs = letters[: cores[0].start()]
    # Attention takes one multiply or three. A drafter may first project the served model's hidden state.
    projects = draft and len(_unknown(inputs)) in (2, 4)
    own = re.sub(r"^[\^SN]*" + r"[GH]N*" * projects, "", inputs)
    skipped, inputs = inputs.removesuffix(own), own
    roles = [*_unknown(skipped)]
    opens = len(skipped) - skipped.endswith("N")

    stops = [*(core.start() for core in cores[1:]), len(letters)]
    for number, (core, stop) in enumerate(zip(cores, stops, strict=True)):
        layer_roles, taken, norm = _parse_layer(inputs, core[0], letters[core.end() : stop], latent)
        roles += layer_roles
        inputs = letters[core.end() + taken : stop]
        closes = core.end() + taken - norm
        layer[opens:closes], opens = number, closes
    return layer, [*roles, *((Role.HEAD,) if _HEAD.fullmatch(inputs) else _unknown(inputs))]


@lru_cache(maxsize=4096)
def _parse_layer(inputs: str, core: str, after: str, latent: bool) -> tuple[Roles, int, bool]:
    """Its roles, how many letters of `after` it takes, and whether the last is the next layer's norm."""
    parts = _BETWEEN_CORES.fullmatch(after)
    if not parts:
        return _unknown(inputs + core + after), len(after), False
    forms = _LATENT_ATTENTION if latent else _ATTENTION
    form = None if "L" in core else forms.get((_plain(inputs).rstrip("N"), _plain(parts["outputs"])))
    before, behind = form or (_unknown(inputs), _unknown(parts["outputs"]))
    if _unknown(core) and len(before) == 3:  # prompts and decodes take different ways through the layer
        before = (*before[:2], MISSING)
    roles = (*before, *_unknown(core), *behind, *_mlp(parts["mlp"]))
    return roles, parts.start("rest"), bool(parts["norms"])


def _mlp(letters: str) -> Roles:
    if "M" not in letters:
        return _DENSE_MLP.get(_plain(letters), _unknown(letters))
    roles = {"M": iter(_EXPERTS.get(letters.count("M"), ()))}
    if {letters.count("G"), letters.count("H")} == {1, 2}:  # the shared expert runs beside the router
        roles |= {stream: iter(_SHARED if letters.count(stream) == 2 else (Role.ROUTER,)) for stream in "GH"}
    else:
        dense = re.sub(r"M+a*M*|[NS]", "", _plain(letters)).strip("a")
        roles["G"] = roles["H"] = iter(_BESIDE_EXPERTS.get(dense, ()))
    return tuple(next(roles[letter], MISSING) for letter in _MATMUL.findall(letters))


def _plain(letters: str) -> str:
    return re.sub(r"([Na])\1+", r"\1", letters.replace("H", "G"))


def _unknown(letters: str) -> Roles:
    return (MISSING,) * len(_MATMUL.findall(letters))
