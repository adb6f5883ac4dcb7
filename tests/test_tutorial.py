"""Follows docs/tutorial.md as a reader would."""

import re
import shlex
import subprocess
import sys

from tests.conftest import ROOT


def test_the_tutorial(cli, tmp_path, monkeypatch):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    assert [kind for kind, _ in blocks] == ["sh", "console", "horus", "console", "horus", "console"]
    make, enter = map(shlex.split, blocks[0][1].splitlines())
    written = [str(tmp_path / word) if word.startswith("tutorial/") else word for word in make[1:]]
    subprocess.run([sys.executable, *written], cwd=ROOT, check=True, capture_output=True)
    monkeypatch.chdir(tmp_path / enter[1])

    rule_file = []
    for kind, text in blocks[1:]:
        if kind == "horus":
            rule_file.append(text)
            (tmp_path / enter[1] / "slow_picks.horus").write_text("\n".join(rule_file))
            continue
        for command, *shown in (each.splitlines() for each in text.split("$ ")[1:]):
            result = cli(*shlex.split(command)[1:])
            assert result.exit_code == 0, result.output
            for line in shown:
                assert " ".join(line.split()) in " ".join(result.stdout.split())
