"""Follows each page of the docs in an empty folder, with a fake engine and a made-up GPU for kernels."""

import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack, nullcontext
from functools import cache
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from fixtures.ray_cluster import local_cluster
from horus_rules import experiments
from horus_rules.engines.serving import ENGINES
from horus_rules.lab.capture import monitor
from horus_rules.lab.capture.ports import free_port
from tests.conftest import ROOT
from tests.kernels.synthetic import GRID, SyntheticRig
from tests.manual.commands import PAGES, is_left_out, steps_of
from tests.manual.doors import DOORS
from tests.manual.stock import PILOT, script, stock, stock_nodes
from tests.verify.conftest import in_its_own_folder, untimed  # noqa: F401
from tests.verify.pilots import FAKE, TABLES, left_running, wait_for

# What a command prints if it did its work. The first pattern that is in the command counts.
SIGNS = {
    r"--help": r"launch_bound",
    r"--version": r"\d\.\d",
    r"--dry-run": r"vllm serve",
    r"--format json": r'^\s*[\[{][\s\S]*"',
    r"--sql": r"SELECT",
    r" > | -o kernels": r"",  # it must write the file
    r" bundle --check": r"holds",
    r" check --fleet": r"Recoverable[^\n]*\n1 ",
    r" check ": r"Findings|Not a lever|Finding:",
    r" capture ": r"[1-9]\d* requests completed, and 0 failed",
    r" init": r"Wrote pilot.toml",
    r" verify .*--ray": r"Measured +x\d",  # timed by the clock, so with any verdict
    r" optimize .*--ray": r"[1-9]\d* starts? of a server",
    r" verify .*--log": r"NO EFFECT",
    r" verify .*--detach| resume ": r"queued",
    r" verify|--reproduce| notebook show": r"VERDICT",
    r" optimize": r"Kept +--max-num-seqs",
    r" bundle": r"SHA-256",
    r" notebook list": r"kept",
    r" notebook export": r"Wrote [1-9]\d* runs",
    r" notebook cancel": r"cancelled",
    r" diff | compare ": r"DRAFT",
    r" estimate ": r"[Tt]okens/s",
    r" query ": r"\d",
    r" kernels tune": r"2.00x",
    r" kernels export": r"horus-rules verify",
    r" rules fmt - ": r"\n  area host\n",
    r" rules (fmt|lint)": r"",  # --check must exit 0
    r" rules test": r"[1-9]\d* tests passed",
    r" source ": r"\.py:\d",
    r" mcp": r"start_experiment",
    r" lsp": r"CompletionOptions",
    r"": r"\w",
}
# What a page takes its reader to have done.
BEFORE = {
    "bundle": ["horus-rules verify --change '--max-num-seqs 4'"],
    "notebook": ["horus-rules verify --change '--max-num-seqs 4'"],
}
PROGRAMS = ("horus-rules", "kubectl", "printf", "python")
LOOPBACK_PORT = re.compile(r"(?<=127\.0\.0\.1:)\d+")
ANOTHER_HOST = re.compile(r"://(?!127\.0\.0\.1:)|(?<!127\.0\.0\.1):\d{4}")

FOR_A_SHELL = re.compile(r" [|<>]\s|--install-completion|--ray| [\w/]+\*")


def runnable(page, on_ray=False):
    steps = [(language, text) for language, text in steps_of(page) if not is_left_out(text)]
    return [(language, text) for language, text in steps if ("--ray" in text) == on_ray]


@pytest.fixture(autouse=True)
def machine(monkeypatch, tmp_path_factory):
    programs, python = tmp_path_factory.mktemp("bin"), shlex.quote(sys.executable)
    script(programs / "python", f'exec {python} "$@"')
    script(programs / "horus-rules", f'exec {python} -m horus_rules "$@"')
    script(programs / "vllm", f'exec {shlex.join(FAKE)} vllm "$@"')
    script(programs / "sglang", f'exec {shlex.join(FAKE)} sglang "$@"')
    script(programs / "kubectl", f"cat {shlex.quote(str(ROOT))}/fixtures/captures/vllm/server-0/server.log")
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("FAKE_REPLY_S", "0.04")
    monkeypatch.setenv("FAKE_CLIENTS", "8")  # so that a capture has a finding, whenever it is sampled
    monkeypatch.setattr(monitor, "EVERY_S", 0.03)
    for engine in ENGINES.values():
        monkeypatch.setattr(engine, "default_port", free_port())
    rig = SyntheticRig(lambda *_: 500, GRID[:1])
    monkeypatch.setattr("horus_rules.lab.kernels.rigging.open_rig", lambda *_: nullcontext(rig))


@pytest.mark.manual
@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=lambda page: page.stem)
def test_the_page(page, cli, monkeypatch, request, tmp_path):
    if page.stem == "bundle":  # its check works the figures out again, so they must be the clock's
        monkeypatch.setenv("FAKE_REPLY_S", "0.1")
        monkeypatch.setattr("tests.manual.stock.PILOT", f"{PILOT}[budget]\npairs = 16\n")  # outlasts a stall
    else:
        request.getfixturevalue("untimed")
    for command in BEFORE.get(page.stem, ()):
        follow(command, cli)
    for language, text in runnable(page):
        if language == "python":
            stock(re.findall(r'"([\w.]+)"', text))
            exec(text, {})
            continue
        if text.startswith("horus-rules cache"):  # the other pages share theirs
            monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        follow(text, cli)


@pytest.mark.manual
def test_the_readme_quotes_the_demo(cli):
    recipe = re.search(r"python -m fixtures.synthetic \S+ (.*)", (ROOT / "Makefile").read_text())
    follow(f"python -m fixtures.synthetic synthetic.sqlite {recipe[1]}", cli)
    quoted = re.search(r"(?s)demo's report:\n\n```text\n(.*?)```", (ROOT / "README.md").read_text())
    printed = cli("check", "synthetic.sqlite").stdout.splitlines()
    assert [line for line in quoted[1].splitlines() if line not in printed] == []


@pytest.mark.cluster
def test_the_commands_for_a_cluster(cli, monkeypatch, tmp_path):
    steps = [text for page in PAGES for _, text in runnable(page, on_ray=True)]
    assert steps
    with local_cluster("gpu-1", "gpu-2") as cluster:
        monkeypatch.setenv("RAY_ADDRESS", cluster.address)
        stock_nodes([node.folder for node in cluster.nodes.values()])
        for number, command in enumerate(steps):
            (folder := tmp_path / str(number)).mkdir()
            monkeypatch.chdir(folder)
            follow(command, cli)


def follow(command, cli):
    ports = cache(lambda _: str(free_port()))
    command = LOOPBACK_PORT.sub(lambda port: ports(port[0]), command)
    words = shlex.split(command)
    assert words[0] in PROGRAMS, f"Stand in for `{words[0]}`, or list it in NOT_RUN."
    assert not ANOTHER_HOST.search(command), "Only the servers that this test starts may be reached."
    assert set(values_of(words, "--ray")) <= {"$RAY_ADDRESS"}, "And only its own cluster."
    written = values_of(words, "-o", "--output", ">")
    stock(word for word in words if word not in written)
    if words[1] in ("verify", "optimize"):
        stock(["pilot.toml"])

    with ExitStack() as servers:
        for address in values_of(words, "--attach", "--router"):
            serve(int(LOOPBACK_PORT.search(address)[0]), servers)
        code, output = run(command, words, cli)
    print(f"$ {command}\n{output}")
    assert code == (1 if "--fail-above" in words else 0), command  # each input has a fault
    assert re.search(next(sign for key, sign in SIGNS.items() if re.search(key, command)), output), command
    assert all(Path(name).stat().st_size for name in written)

    if words[1] == "init":
        shrink(Path("pilot.toml"))
    if words[1:3] == ["notebook", "resume"]:
        notebook = experiments.Notebook(Path("horus-notebook.sqlite"))
        wait_for(lambda: {entry.state for entry in notebook.entries()} == {"finished"})
        wait_for(lambda: not experiments.live(notebook))


def values_of(words, *options):
    return [word for before, word in pairwise(words) if before in options]


def run(command, words, cli):
    """Its exit code and its output. It is a process of its own only where it needs one."""
    if words[1] in DOORS:
        return DOORS[words[1]](words)
    if words[0] != "horus-rules" or FOR_A_SHELL.search(command):
        shell = ["bash", "-o", "pipefail", "-c", f"{command}\nexit"]  # completion looks for its shell
        done = subprocess.run(shell, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, timeout=300)
        return done.returncode, done.stdout
    result = cli(*words[1:])
    print(result.stderr, file=sys.stderr)
    return result.exit_code, result.stdout


def serve(port, servers):
    servers.enter_context(subprocess.Popen(["sglang", "serve", "MODEL", "--port", str(port)]))
    servers.callback(lambda: [psutil.Process(pid).kill() for pid in left_running()])

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for(answers)


def shrink(pilot):
    """Edits the new pilot file, as its reader is told to."""
    pilot.write_text(re.sub(r"(?m)^\[quality\].*", f"[quality]\n{TABLES['quality']}", pilot.read_text()))
