"""A store carries the number of its format: an older one is migrated, and a newer one is left untouched."""

from collections.abc import Sequence
from typing import TypeVar

from triton_trace_collector.errors import TraceError

T = TypeVar("T")


def pending_migrations(what: str, found: int, migrations: Sequence[T]) -> list[tuple[int, T]]:
    """The steps that a store of format `found` still needs, each with the format that it leads to.

    The first migration makes format 1 from nothing, so the current format is their number.
    """
    if found > len(migrations):
        raise TraceError(
            f"{what} has format {found}, and this release reads up to {len(migrations)}: upgrade triton-trace"
        )
    return list(enumerate(migrations, start=1))[found:]
