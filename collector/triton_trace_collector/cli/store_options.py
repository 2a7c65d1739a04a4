"""Options that `serve` and `prune` share: which store, and how much of it to keep."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from triton_trace_collector.errors import TraceError
from triton_trace_proto import quantities

if TYPE_CHECKING:
    from triton_trace_collector.ingest.trace_folder import LimitChanges

T = TypeVar("T")
_PANEL = "Store"
_NO_LIMIT = ("off", "none", "never")

Index = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Keep the index in ClickHouse: `clickhouse://…`.", rich_help_panel=_PANEL),
]
Blobs = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Keep attachments in S3: `s3://bucket/prefix`.", rich_help_panel=_PANEL),
]
MaxAge = Annotated[
    str | None,
    typer.Option(
        metavar="AGE",
        help="Remove traces last added to this long ago, such as `12h` or `7d`, or `off`. Default: the store's.",
        rich_help_panel=_PANEL,
    ),
]
MaxSize = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="Remove the oldest traces past this size, such as `500MB`, or `off`. Default: the store's.",
        rich_help_panel=_PANEL,
    ),
]


def limit_changes(max_age: str | None, max_size: str | None) -> LimitChanges:
    changes: LimitChanges = {}
    if max_age is not None:
        changes["max_age_seconds"] = _limit("--max-age", max_age, _age_seconds)
    if max_size is not None:
        changes["max_bytes"] = _limit("--max-size", max_size, _size_bytes)
    return changes


def parsed(flag: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise TraceError(f"{flag} {error}") from None


def _limit(flag: str, text: str, parse: Callable[[str], T]) -> T | None:
    return None if text.strip().lower() in _NO_LIMIT else parsed(flag, text, parse)


# A bare 20 may mean gigabytes or days, and a bare 0 may mean no limit. A wrong guess would empty the store.
def _size_bytes(text: str) -> int:
    return quantities.size(text, needs_unit=True)


def _age_seconds(text: str) -> float:
    return quantities.seconds(text, needs_unit=True, is_long=True)
