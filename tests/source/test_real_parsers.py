"""Holds the index to the parsers that the installed engines really build."""

import json
import subprocess

import pytest

from fixtures.real_engine import ENGINES, install
from horus_rules.engines.source import build_index

BUILD_PARSER = {
    "vllm": """
from vllm.entrypoints.cli.serve import make_arg_parser
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = make_arg_parser(FlexibleArgumentParser())
""",
    "sglang": """
import argparse
from sglang.srt.server_args import ServerArgs
ServerArgs.add_cli_args(parser := argparse.ArgumentParser())
""",
}
PRINT_OPTIONS = """
import json
print(json.dumps([action.option_strings for action in parser._actions if action.dest != "help"]))
"""


@pytest.mark.engine
@pytest.mark.parametrize("engine", BUILD_PARSER)
def test_the_index_has_the_real_parsers_options(engine):
    venv = ENGINES / engine / "venv"
    install(engine)
    command = [venv / "bin/python", "-c", BUILD_PARSER[engine] + PRINT_OPTIONS]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    real = [options for options in json.loads(printed.splitlines()[-1]) if options]
    index = build_index(next(venv.glob(f"lib/*/site-packages/{engine}")))
    found = {option for flag in index.flags for option in flag.options}
    missed = [options for options in real if found.isdisjoint(options)]
    invented = found - {option for options in real for option in options}
    print(f"{engine}: {len(real) - len(missed)} of {len(real)}; missed {missed}; invented {invented}")
    assert len(missed) <= 0.05 * len(real)
    assert len(invented) <= 0.01 * len(real)
