"""Walks a list of compiles that is too long to ask for at once."""

from collections.abc import Callable, Iterator

from triton_trace_collector.model.compiles import Compile


def newest_first(
    fetch: Callable[[int | None, int], list[Compile]], until_us: int | None, size: int
) -> Iterator[Compile]:
    """Yield compiles newest first, a page at a time. `fetch(until_us, limit)` lists a page, oldest first."""
    seen: set[str] = set()
    while True:
        page = fetch(until_us, size)
        yield from (row for row in reversed(page) if row.id not in seen)
        if len(page) < size:
            return
        # The next page starts at this one's earliest time, which more compiles than a page holds may share.
        size *= 2 if page[0].start_us == page[-1].start_us else 1
        until_us, seen = page[0].start_us, {row.id for row in page}
