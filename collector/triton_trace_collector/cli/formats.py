"""The option --format, of the commands whose answer can be a comment on a pull request."""

import enum
from typing import Annotated

import typer

from triton_trace_collector.cli.options import option


class Format(str, enum.Enum):
    TEXT = "text"
    MARKDOWN = "markdown"


Option = Annotated[
    Format, option("--format FORMAT", "`text`, or `markdown` for a comment on a pull request.", case_sensitive=False)
]


def wants_markdown(format: Format, json: bool) -> bool:
    if json and format is Format.MARKDOWN:
        raise typer.BadParameter("give --json or --format markdown, not both")
    return format is Format.MARKDOWN
