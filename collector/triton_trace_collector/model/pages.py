"""One page of a list that can be long."""

import msgspec

from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.jobs import Job
from triton_trace_collector.model.launches import Autotune


class JobPage(msgspec.Struct, kw_only=True):
    rows: list[Job]
    more: bool  # another page follows
    total: int  # in the store, whatever the filter. The plain list of the newest counts only up to the next page.


class CompilePage(msgspec.Struct, kw_only=True):
    rows: list[Compile]
    more: bool
    variants: dict[str, str]  # by id: what sets a row's variant apart, or "" if its kernel has no other


class AutotunePage(msgspec.Struct, kw_only=True):
    rows: list[Autotune]
    more: bool
    total: int  # in the job, whatever the filters
