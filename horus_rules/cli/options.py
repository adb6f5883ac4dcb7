"""The options that say which run to load and with what rules, shared by several commands."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from horus_rules.api import nearby_notebook
from horus_rules.lab.verify import NOTEBOOK_NAME
from horus_rules.settings import Settings, find_settings, read_settings

Inputs = Annotated[
    list[Path],
    typer.Argument(
        metavar="INPUT...",
        readable=False,
        help="One run's traces, logs, metrics and results: files or folders, plain, gzip or zstd.",
    ),
]
WindowOption = Annotated[
    str,
    typer.Option(
        metavar="auto|all|START:END",
        help="The serving part, everything, or a range such as 1.5s:2s from the first GPU activity.",
    ),
]
Rules = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="PATH", readable=False, help="A .horus file or a folder of them, to add. May be repeated."
    ),
]
EngineSource = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH", help="The engine's package, wheel or checkout: adds defaults and source lines."
    ),
]
RunOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="Which of a log's server starts. By default the last that served."),
]
Baseline = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="PATH", readable=False, help="A second run, for rules to compare with. May be repeated."
    ),
]
Gpu = Annotated[
    str | None, typer.Option(metavar="NAME", help="The kind of GPU, where the inputs do not say.")
]
Hardware = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", readable=False, help="A file that describes more GPUs.")
]
Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE|none",
        readable=False,
        help="The settings. By default the nearest horus.toml, or pyproject.toml with [tool.horus-rules].",
    ),
]
Notebook = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE|none",
        readable=False,
        help=f"Experiments that settle findings. By default {NOTEBOOK_NAME}, here or beside an input.",
    ),
]
Select = Annotated[
    list[str] | None, typer.Option(metavar="RULE,...", help="Run only these rules, areas or patterns.")
]
Ignore = Annotated[list[str] | None, typer.Option(metavar="RULE,...", help="Leave these out.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="RULE.PARAM=VALUE", help="Change a threshold. May be repeated."),
]


def settings_from(config: Path | None) -> Settings:
    if config is None:
        return find_settings(Path())
    return Settings() if str(config) == "none" else read_settings(config)


def notebook_from(given: Path | None, inputs: Iterable[Path]) -> Path | None:
    if given is None:
        return nearby_notebook(inputs)
    return None if str(given) == "none" else given
