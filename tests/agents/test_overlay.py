import subprocess
import sys
from pathlib import Path

import pytest

from horus_rules.agents.changes import Assembly, Change
from horus_rules.engines.serving import ENGINES
from horus_rules.errors import HorusError
from horus_rules.lab.overlay import Edit, build_overlay, diff_of, patched, proof_of
from horus_rules.lab.verify.command import Command

FILES = {
    "__init__.py": "",
    "other.py": "from .core import speed\nTWICE = 2 * speed.X\n",
    "core/__init__.py": "",
    "core/speed.py": "# café\x0c\r\nX = 1\r\nY = 2",
}
FIRST, SECOND = (
    [Edit(file="core/speed.py", old="X = 1", new="X = 3")],
    [Edit(file="./core/speed.py", old="Y = 2", new="Y = X")],
)


@pytest.fixture
def package(tmp_path):
    for name, text in FILES.items():
        (path := tmp_path / "site" / "engine" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return tmp_path / "site" / "engine"


def sources(package):
    return {str(path.relative_to(package)): path.read_bytes().decode() for path in package.rglob("*.py")}


def test_an_overlay_runs_the_patches_says_so_and_leaves_the_installed_copy_alone(package):
    overlay = build_overlay(package, [FIRST, SECOND], Path("overlays"))
    code = "from engine import other; print(other.TWICE, other.speed.Y)"
    path = {"PYTHONPATH": f"{overlay}:{package.parent}"}
    ran = subprocess.run(
        [sys.executable, "-S", "-c", code], env=path, capture_output=True, text=True, check=True
    )
    assert (ran.stdout, ran.stderr.splitlines()) == ("6 3\n", [proof_of(FIRST), proof_of(SECOND)])
    assert sources(package) == FILES and not [*package.rglob("*.pyc")]
    assert build_overlay(package, [FIRST, SECOND], Path("overlays")) == overlay
    assert build_overlay(package, [FIRST], Path("overlays")) != overlay


def test_the_diffs_give_the_same_files_under_git(package):
    wanted, diffs = (
        patched(package, [FIRST, SECOND]),
        [diff_of(package, FIRST), diff_of(package, SECOND, [FIRST])],
    )
    for diff in diffs:
        subprocess.run(
            ["git", "apply", "-"], input=diff.encode(), cwd=package.parent, capture_output=True, check=True
        )
    assert sources(package) == FILES | wanted != FILES


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("core/speed.py", "Z", "W", "does not occur in core/speed.py"),
        ("core/speed.py", " = ", "=", "occurs 2 times"),
        ("core/speed.py", "X", "X", "changes nothing"),
        ("core/speed.py", "X = 1", "X = (", "is not valid Python"),
        ("core/sped.py", "X", "Z", "did you mean `core/speed.py`"),
        ("../engine/other.py", "TWICE", "Z", "only Python files inside"),
        ("/etc/x.py", "a", "b", "only Python files inside"),
        ("core/kernels.so", "a", "b", "only Python files inside"),
    ],
)
def test_a_patch_that_does_not_apply_says_why_and_writes_nothing(package, file, old, new, cause):
    with pytest.raises(HorusError, match=cause):
        build_overlay(package, [[Edit(file=file, old=old, new=new)]], Path("overlays"))
    assert not Path("overlays").exists()


def test_patches_and_packages_go_before_the_search_path_that_the_server_has(package, tmp_path):
    baseline = Command(words=("vllm", "serve", "m", "--a", "1"), env={"PYTHONPATH": "/checkout"})
    assembly = Assembly(ENGINES["vllm"], baseline, package, tmp_path, tmp_path / "overlays")
    changes = [
        Change(edits=FIRST),
        Change(words=("PYTHONPATH={package}", "--b"), without=("--a",), package="k"),
    ]
    command, (overlay,) = assembly.command(changes), (tmp_path / "overlays").iterdir()
    assert command.words == ("vllm", "serve", "m", "--b")
    assert command.env == {"PYTHONPATH": f"{overlay}:{tmp_path / 'k'}:/checkout"}
