"""The journal: the files to which a traced process appends records, and which the sidecar turns into spans."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

Value = str | bool | int | float | Sequence[str] | Sequence[int] | Sequence[float] | None
Attributes = dict[str, Value]  # None means absent


class Span(NamedTuple):
    """A span as the job writes it. Ids are hex, and times come from clock.now_ns()."""

    name: str
    trace_id: str
    span_id: str
    parent_id: str | None
    start_ns: int
    end_ns: int
    attributes: Mapping[str, Value]
    links: Sequence[tuple[str, str]] = ()  # trace id, span id
    error: str | None = None
