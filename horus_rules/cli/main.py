"""`horus-rules`. Results go to standard output; progress and errors go to standard error."""

import atexit
import gc
import sys
import traceback
from typing import Annotated

import typer

from horus_rules.cli import kernels, notebook, rules, source
from horus_rules.cli.bundle import bundle
from horus_rules.cli.cache import cache
from horus_rules.cli.capture import capture
from horus_rules.cli.check import check
from horus_rules.cli.common import OUR_BUG, REPORT_IT
from horus_rules.cli.compare import compare
from horus_rules.cli.diff import diff
from horus_rules.cli.doctor import doctor
from horus_rules.cli.estimate import estimate
from horus_rules.cli.explore import explore
from horus_rules.cli.lsp import lsp
from horus_rules.cli.mcp import mcp
from horus_rules.cli.optimize import optimize
from horus_rules.cli.query import query
from horus_rules.cli.verify import init, verify

app = typer.Typer(
    help="Finds where vLLM and SGLang lose throughput, from traces, logs and their source.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"horus-rules {version('horus-rules')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


app.command()(check)
app.command()(explore)
app.command()(query)
app.command()(diff)
app.command(context_settings={"allow_extra_args": True})(compare)
app.command()(estimate)
app.command(context_settings={"allow_interspersed_args": False})(capture)
app.command()(init)
app.command()(verify)
app.command()(optimize)
app.command()(bundle)
app.command()(doctor)
app.command()(cache)
app.command()(lsp)
app.command()(mcp)
app.add_typer(kernels.app, name="kernels")
app.add_typer(notebook.app, name="notebook")
app.add_typer(rules.app, name="rules")
app.add_typer(source.app, name="source")


def main() -> None:
    gc.set_threshold(100_000)  # the default spends a tenth of a short run looking through fresh imports
    sys.setswitchinterval(0.0005)  # while rules are checked, a loading thread waits this long after each call
    atexit.register(gc.freeze)  # or all that was loaded is looked through again on the way out
    try:
        app(prog_name="horus-rules")
    except Exception:
        # Python would exit 1, which a CI job reads as a finding above its limit.
        traceback.print_exc()
        print(REPORT_IT, file=sys.stderr)
        sys.exit(OUR_BUG)
