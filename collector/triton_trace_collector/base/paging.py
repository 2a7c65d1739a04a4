"""Cuts a page out of a list, by the `limit` and `offset` that queries take."""

from typing import TypeVar

from triton_trace_collector.errors import TraceError

T = TypeVar("T")


def check_page(limit: int | None, offset: int) -> None:
    """Raise TraceError if either is negative."""
    for name, value in (("limit", limit), ("offset", offset)):
        if value is not None and value < 0:
            raise TraceError(f"{name} is {value}, but must not be negative")


def newest_page(items: list[T], limit: int | None, offset: int) -> list[T]:
    """Return the last `limit` items before the last `offset`, for a list that is oldest first."""
    check_page(limit, offset)
    end = max(len(items) - offset, 0)
    return items[0 if limit is None else max(end - limit, 0) : end]


def first_page(items: list[T], limit: int | None, offset: int) -> list[T]:
    """Return the first `limit` items after the first `offset`, for a ranked list."""
    check_page(limit, offset)
    return items[offset:][:limit]
