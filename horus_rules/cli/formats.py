"""The formats that only `check` has: the report as a document."""

import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from horus_rules.cli.common import print_json
from horus_rules.diagnose.report import Report

if TYPE_CHECKING:
    from horus_rules.diagnose.pictures import Pictures


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    SARIF = "sarif"
    HTML = "html"


ReportFormatOption = Annotated[ReportFormat, typer.Option("--format", help="See docs/formats.md.")]
DOCUMENTS = (ReportFormat.MARKDOWN, ReportFormat.SARIF, ReportFormat.HTML)


def print_document(report: Report, output: ReportFormat, pictures: "Pictures | None", verbose: bool) -> None:
    if output is ReportFormat.SARIF:
        from horus_rules.render.sarif import as_sarif

        print_json(as_sarif(report))
    elif output is ReportFormat.HTML:
        from horus_rules.render.html import as_html

        assert pictures
        sys.stdout.write(as_html(report, pictures))
    else:
        from horus_rules.render.markdown import as_markdown

        sys.stdout.buffer.write(as_markdown(report, verbose).encode())  # UTF-8, whatever the locale
