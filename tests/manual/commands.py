"""Finds the commands in the README and the docs."""

import re
import shlex
from contextlib import suppress
from functools import cache

from markdown_it import MarkdownIt

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

LEFT_TO_CI = r"^make (lint|demo|test[\w-]*)$"
# What test_manual.py leaves out, each with what runs it or with why nothing does.
NOT_RUN = {
    r"^pip install '?\.": "tests/manual/test_install.py, without extras; .ci/run, with them",
    LEFT_TO_CI: ".ci/run",
    r"^make docs$": "It rewrites committed pages. tests/test_docs.py builds the same text",
    r"^python -m tools\.": "It rewrites a committed file",
    r"^make benchmark$|^python -m benchmarks\.": "A benchmark takes minutes to hours",
    r"^(HORUS_\w+=\d+ )pytest ": ".ci/run, with fewer rounds",
    r"^pytest --confcutdir |^python -m tests\.templates\.": "Needs torch and triton: make test-kernels",
    r"^horus-rules kernels check": "Needs torch and triton: tests/kernels/test_checker.py",
    r"^python -m fixtures\.gpu_capture ": "Needs a GPU. tests/test_gpu_capture.py runs it with --cpu",
    r"^python -m fixtures\.synthetic tutorial/|^cd tutorial$": "tests/test_tutorial.py",
    r"^horus-rules capture --profiler nsys": "Needs a real engine under Nsight Systems",
    r"^NSYS=|\$NSYS ": "Needs a GPU",
    r"docker run |kubectl apply |srun ": "Needs a GPU, and Docker, Kubernetes or Slurm",
    r"^(vllm serve|python -m sglang\.launch_server|curl) ": "The engine's own: a fake would prove nothing",
    r"^pip install 'lm-eval": "Another project's",
    r"^(cd grammar/vscode|npm |npx |code )": "Needs VS Code",
}

_SHELLS = ("", "sh", "bash")
_IN_A_SENTENCE = re.compile(r"(\w+=\S+ )*(horus-rules|make|pip|pytest|python) ")
_BARE_NAME = re.compile(r"horus-rules [a-z]+")
_PLACEHOLDERS = {"FOLDER": "capture/", "NAME": "launch_bound", "OUT": "out/"}


@cache
def steps_of(page):
    """In order, each with its language: the commands of its blocks and sentences, and its Python."""
    steps = []
    for token in MarkdownIt().enable("table").parse(page.read_text()):
        if token.type == "fence" and token.info in _SHELLS:
            steps += [("sh", command) for command in _split(token.content)]
        elif token.type == "fence" and token.info == "python":
            steps.append(("python", token.content))
        elif token.type == "fence" and page.stem != "tutorial":  # whose test compares the output too
            steps += [("sh", line) for line in re.findall(r"(?m)^(?:\$ )?(horus-rules .*)", token.content)]
        spans = (child.content for child in token.children or () if child.type == "code_inline")
        steps += [("sh", _filled(span)) for span in spans if _is_a_command(span)]
    return steps


def commands():
    return [text for page in PAGES for language, text in steps_of(page) if language == "sh"]


def is_left_out(command):
    return any(re.search(pattern, command) for pattern in NOT_RUN)


def _is_a_command(span):
    return _IN_A_SENTENCE.match(span) and not _BARE_NAME.fullmatch(span)


def _filled(span):
    return " ".join(_PLACEHOLDERS.get(word, word) for word in span.split(" "))


def _split(block):
    begun = ""
    for line in block.splitlines():
        begun += line.removesuffix("\\") if line.endswith("\\") else f"{line}\n"
        with suppress(ValueError):  # a quotation is open
            words = shlex.split(begun, comments=True)
            if not line.endswith("\\") and words[-1:] != ["|"]:
                command, begun = re.sub(r"(^|  +)# .*", "", begun).strip(), ""
                yield from filter(None, command.split(" && ") if "&&" in words else [command])
    assert not begun, begun
