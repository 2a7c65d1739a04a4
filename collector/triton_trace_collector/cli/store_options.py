"""Options that `serve` and `prune` share: which store, and how much of it to keep."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

from triton_trace_collector.cli.options import option, parsed
from triton_trace_proto import quantities

if TYPE_CHECKING:
    from triton_trace_collector.ingest.trace_folder import LimitChanges

T = TypeVar("T")
_PANEL = "Store"
_NO_LIMIT = ("off", "none", "never")

Index = Annotated[str | None, option("--index URL", "The index is in ClickHouse: `clickhouse://…`.", panel=_PANEL)]
Blobs = Annotated[str | None, option("--blobs URL", "Attachments are in S3: `s3://bucket/prefix`.", panel=_PANEL)]
MaxAge = Annotated[
    str | None,
    option(
        "--max-age AGE",
        "Remove traces with no new record for this long, such as `12h` or `7d`, or `off`. Default: the store's.",
        panel=_PANEL,
    ),
]
MaxSize = Annotated[
    str | None,
    option(
        "--max-size SIZE",
        "Remove the oldest traces past this size, such as `500MB`, or `off`. Default: the store's.",
        panel=_PANEL,
    ),
]


def limit_changes(max_age: str | None, max_size: str | None) -> LimitChanges:
    """Parse --max-age and --max-size into the retention limits that they change."""
    changes: LimitChanges = {}
    if max_age is not None:
        changes["max_age_seconds"] = _limit("--max-age", max_age, quantities.seconds, is_long=True)
    if max_size is not None:
        changes["max_bytes"] = _limit("--max-size", max_size, quantities.size)
    return changes


def _limit(flag: str, text: str, parse: Callable[..., T], **keywords: bool) -> T | None:
    """Parse a limit, or return None for `off`. It needs a unit: a wrong guess at a bare 20 could empty the store."""
    if text.strip().lower() in _NO_LIMIT:
        return None
    return parsed(flag, text, functools.partial(parse, needs_unit=True, **keywords))
