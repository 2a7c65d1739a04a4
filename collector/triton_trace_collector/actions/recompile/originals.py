"""Finds the recorded compiles to repeat: one for each variant, with what became of it in the job."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from triton_trace_collector.analysis.jobs import configs, grouped
from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.queries.registry import Queries
from triton_trace_proto.recompile_tasks import Role


@dataclass
class Original:
    row: Compile
    role: Role


def find_originals(traces: Queries, reference: str) -> tuple[str | None, list[Original]]:
    """Return the job's name and its variants. `reference` is a job, else a compile, else the prefix of a job."""
    if not reference:
        raise TraceError("name the job or the compile to recompile")
    rows = traces.compiles(job=reference)
    if not rows:
        try:
            row = traces.show(reference)
            return row.job, [Original(row, "used")]
        except NotFoundError:
            reference = _job_with_prefix(traces, reference)
            rows = traces.compiles(job=reference)
    if not rows:
        raise NotFoundError(f"the job {reference!r} has no compile; `triton-trace report` says why")
    losers = configs.losing_compiles(traces.autotunes(job=reference))
    variants = grouped(rows, lambda row: row.hash or (row.kernel if row.frontend == "interpreter" else row.id))
    return reference, [
        Original(min(alike, key=_best_record_first), combined_role(_role(row, losers) for row in alike))
        for alike in variants.values()
    ]


def combined_role(roles: Iterable[Role]) -> Role:
    """Return the role of a variant that had several: it is used if any rank used it."""
    return min(roles, key=get_args(Role).index)


def _role(row: Compile, losers: set[str]) -> Role:
    if row.recompile_role:
        return row.recompile_role
    return "rejected" if row.rejected else "lost" if row.id in losers and not row.launches else "used"


def _best_record_first(row: Compile) -> tuple[bool, ...]:
    """Prefer a record that needs no --trust, then one with a launch's arguments, then one of a real compile."""
    return row.imported, row.host != os.uname().nodename, not row.launches, row.cache != "miss"


def _job_with_prefix(traces: Queries, prefix: str) -> str:
    matches = [job.name for job in traces.jobs() if job.name.startswith(prefix)]
    if not matches:
        raise NotFoundError(f"there is no job, compile or kernel {prefix!r:.200}: `triton-trace ls` lists them")
    if len(matches) > 1 and prefix not in matches:
        raise TraceError(f"several jobs start with {prefix!r}, such as {matches[-1]!r} and {matches[-2]!r}")
    return prefix if prefix in matches else matches[0]
