"""Summarizes one side of a comparison, so that it can be compared away from its store, and reads such a summary."""

import re
from typing import Any

import msgspec

from triton_trace_collector.analysis.compare import measures, sides
from triton_trace_collector.analysis.compare.runs import Run
from triton_trace_collector.analysis.compare.sides import Side, Stored
from triton_trace_collector.analysis.compare.variants import JobVariant, choices_of, labelled
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.variants import OPTION_VARIABLES, Variant, chosen_options
from triton_trace_collector.base.paging import first_page
from triton_trace_collector.model.baseline import JobSummary, Observed, VariantSummary
from triton_trace_collector.model.compare import Metric, SideKind
from triton_trace_collector.model.compiles import Compile, Inputs, is_alarm
from triton_trace_collector.model.reader import Reader

_FOLDER_OR_ADDRESS = re.compile(r"""(?<![^\s"'=:,(\[])/(?:[^\s"':,/]+/)+| at 0x[0-9a-f]+""")


def job_summary(reader: Reader, job: str | None = None, *, limit: int | None = None, offset: int = 0) -> JobSummary:
    """A job's variants with their inputs, resources and code figures: all that `compare` needs, without the IR."""
    return summarize(sides.stored_job(reader, job), limit, offset)


def summarize(stored: Stored, limit: int | None = None, offset: int = 0) -> JobSummary:
    """Summarize a page of the variants. Only their code is read."""
    (side,) = sides.read_sides(stored)
    items = [(item, _portable_inputs(item.variant.inputs)) for kernel in side.kernels.values() for item in kernel]
    page = first_page(sorted(items, key=lambda pair: _stable_order(pair[0].variant.compile, pair[1])), limit, offset)
    return JobSummary(job=side.name, variants=[_summarize_variant(side, *pair) for pair in page])


def side_of(summary: JobSummary, kind: SideKind) -> Side:
    """Return the side that a summary describes. A variant without a compile's id gets its place, as `#3`."""
    by_id = {
        each.observed.compile_id if each.observed else f"#{place}": each
        for place, each in enumerate(summary.variants, 1)
    }
    items = []
    for compile_id, each in by_id.items():
        variant = Variant(_row(each, compile_id, process=f"summary {id(summary)}"), each.inputs)
        run = Run([variant.compile], None, 0, 0, each.stale)
        items.append(JobVariant(variant, [[variant.compile]], run, choices_of(variant)))
    return Side(
        name=summary.job,
        kind=kind,
        kernels=labelled(grouped(items, lambda item: item.variant.compile.kernel)),
        code=lambda compile_id: by_id[compile_id].code,
        error=lambda compile_id: observed.error if (observed := by_id[compile_id].observed) else None,
        triton_versions=sorted({each.triton_version for each in summary.variants if each.triton_version}),
        pending=sum(each.pending for each in summary.variants if each.observed),
        notes=[f"{summary.job} was written before replay had finished, so it lacks some registers and spills."]
        * any(each.pending and not each.observed for each in summary.variants),
    )


def _summarize_variant(side: Side, item: JobVariant, inputs: Inputs) -> VariantSummary:
    def count(metric: Metric) -> int | None:
        return None if (value := measures.measured(item, metric)) is None else int(value)

    row = item.variant.compile
    reading, microseconds = next(iter(measures.launch_times(item).items()), (None, None))
    return VariantSummary(
        kernel=row.kernel,
        target=row.target,
        triton_version=row.triton_version,
        frontend=row.frontend,
        status=row.status,
        rejected=row.rejected,
        refused=row.hash is None,
        stale=item.run.stale,
        pending=sides.is_pending(row),
        registers=count("registers"),
        spill_store_bytes=count("spills"),
        shared_bytes=count("shared-memory"),
        inputs=inputs,
        code=side.code(row.id),
        observed=Observed(
            compile_id=row.id,
            compile_ms=measures.measured(item, "compile-time"),
            gpu_median_us=microseconds,
            gpu_reading=reading,
            error=side.error(row.id) if is_alarm(row) else None,
        ),
    )


def _portable_inputs(inputs: Inputs) -> Inputs:
    """Return the inputs that decide the code, without the folders and addresses in their values."""
    variables = sorted({*inputs.cache_variables, *OPTION_VARIABLES.values()} & inputs.environment.keys())
    return Inputs(
        arguments=[
            msgspec.structs.replace(each, value=_scrub(each.value), keyed_as=_scrub(each.keyed_as))
            for each in inputs.arguments
        ],
        options=_scrub(dict(sorted(chosen_options(inputs).items()))),
        environment={name: _scrub(inputs.environment[name]) for name in variables},
        cache_variables=sorted(inputs.cache_variables),
        functions=inputs.functions,
        globals=_scrub(dict(sorted(inputs.globals.items()))),
        triton_build=inputs.triton_build,
        toolchain=_scrub(inputs.toolchain),
    )


def _scrub(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _scrub(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_scrub, value))
    return _FOLDER_OR_ADDRESS.sub("", value) if isinstance(value, str) else value


def _stable_order(row: Compile, inputs: Inputs) -> tuple[str, str, bytes]:
    chosen = inputs.arguments, inputs.options, inputs.environment, inputs.globals
    return row.kernel, row.target or "", msgspec.json.encode([chosen, [one.digest for one in inputs.functions]])


def _row(each: VariantSummary, compile_id: str, process: str) -> Compile:
    observed = each.observed or Observed(compile_id=compile_id)
    return Compile(
        id=compile_id,
        trace_id=compile_id,
        kernel=each.kernel,
        hash=None if each.refused else f"{process} {compile_id}",
        status=each.status,
        cache=None if observed.compile_ms is None else "miss",
        target=each.target,
        job=None,
        rank=None,
        duration_ms=observed.compile_ms or 0,
        launches=None,
        launches_complete=None,
        passes_state="off",
        start_us=0,
        process=process,
        frontend=each.frontend,
        instructions=each.code.assembly if each.code else None,
        triton_version=each.triton_version,
        rejected=each.rejected,
        registers=each.registers,
        spill_store_bytes=each.spill_store_bytes,
        shared_bytes=each.shared_bytes,
        gpu_median_us=observed.gpu_median_us,
        gpu_reading=observed.gpu_reading,
    )
