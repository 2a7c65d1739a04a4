"""One side of a comparison: the compiles of a job or a folder in a store, or a summary of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from triton_trace_collector.analysis.compare import runs
from triton_trace_collector.analysis.compare.code import read_code
from triton_trace_collector.analysis.compare.variants import Kernels, variants_by_kernel
from triton_trace_collector.analysis.jobs import is_probe, job_compiles
from triton_trace_collector.base.units import counted, short_id
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.baseline import Code
from triton_trace_collector.model.compare import SideKind
from triton_trace_collector.model.compiles import Compile, Error, is_from_own_job, replay_state_of
from triton_trace_collector.model.reader import CompileFilter, Reader

_EXAMPLES = 3


@dataclass
class Stored:
    """The compiles of one side, in the store that holds them."""

    reader: Reader
    name: str
    kind: SideKind
    rows: list[Compile]


@dataclass
class Side:
    """The variants of one side. `code` and `error` take a compile's id."""

    name: str
    kind: SideKind
    kernels: Kernels
    code: Callable[[str], Code | None]
    error: Callable[[str], Error | None]
    triton_versions: list[str]
    pending: int  # compiles whose replay has not finished
    notes: list[str]
    reader: Reader | None = None  # None where there is no IR


def stored_job(reader: Reader, job: str | None) -> Stored:
    name, rows = job_compiles(reader, job)
    return Stored(reader, name, "job", rows)


def stored_folder(reader: Reader, name: str) -> Stored:
    """Return all that was traced into a folder, under any job's name. Imported and recompiled compiles were not."""
    rows = [row for row in reader.compiles(CompileFilter()) if is_from_own_job(row) and not is_probe(row.job)]
    if not rows:
        raise NotFoundError(f"The folder {name} has no compile. `triton-trace report --dir {name}` says why.")
    return Stored(reader, name, "folder", rows)


def read_sides(*sides: Stored) -> list[Side]:
    """Group the compiles of two sides, or of one, into variants."""
    split = [runs.split(side.reader, side.rows) for side in sides]
    for own, other in zip(split, reversed(split), strict=True):
        runs.mark_stale(own, other)
    return [_read_side(side, own) for side, own in zip(sides, split, strict=True)]


def is_pending(row: Compile) -> bool:
    return replay_state_of(row) == "pending"


def _read_side(stored: Stored, own_runs: list[runs.Run]) -> Side:
    kernels = variants_by_kernel(stored.reader, own_runs)
    return Side(
        name=stored.name,
        kind=stored.kind,
        kernels=kernels,
        code=partial(read_code, stored.reader),
        error=lambda compile_id: stored.reader.detail(compile_id).error,
        triton_versions=sorted({row.triton_version for row in stored.rows if row.triton_version}),
        pending=sum(map(is_pending, stored.rows)),
        notes=[_rerun_note(stored, kernels)] if any(run.stale for run in own_runs) else [],
        reader=stored.reader,
    )


def _rerun_note(stored: Stored, kernels: Kernels) -> str:
    """Say that a job was run more than once, and which variants come only from an earlier run."""
    note = f"{stored.name} was run more than once, and its newest compiles were paired first."
    if stale := [item.variant.compile.id for kernel in kernels.values() for item in kernel if item.run.stale]:
        examples = ", ".join(map(short_id, stale[:_EXAMPLES])) + ", …" * (len(stale) > _EXAMPLES)
        remedy = "Give the job a new name" if stored.kind == "job" else "Trace into an empty folder"
        note += (
            f" The comparison still includes {counted(len(stale), 'variant')} that only an earlier run compiled "
            f"({examples}). {remedy} to leave earlier runs out."
        )
    return note
