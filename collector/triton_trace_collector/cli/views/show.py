"""Puts the sections of `show` in order, the most urgent first."""

from collections.abc import Iterator

import msgspec
from rich.console import RenderableType

from triton_trace_collector.analysis.ir.sources import Sources
from triton_trace_collector.analysis.shared_memory import is_out_of_shared_memory
from triton_trace_collector.cli import output
from triton_trace_collector.cli.views import detail as view
from triton_trace_collector.cli.views import gpu_events, interpreted, launches, passes, shared_memory
from triton_trace_collector.cli.views.report import describe_finding
from triton_trace_collector.client.traces import Traces
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.interpreted import Interpreted
from triton_trace_collector.model.launches import Autotune
from triton_trace_collector.model.shared_memory import SharedMemory


class Related(msgspec.Struct, kw_only=True):
    """What `show` prints beside a compile's own record."""

    error_source: list[tuple[int, str]] = []  # the numbered lines around its error
    interpreted: Interpreted | None = None
    findings: list[Finding] = []
    shared_memory: SharedMemory | None = None
    autotunings: list[Autotune] = []

    @classmethod
    def read(cls, traces: Traces, detail: CompileDetail, full: bool) -> "Related":
        source = Sources(traces, detail.inputs.functions).around(detail.error) if detail.error else []
        if detail.frontend == "interpreter":
            return cls(error_source=source, interpreted=traces.interpreted(detail.id))
        has_buffers = is_out_of_shared_memory(detail) or (full and detail.resources.shared_bytes)
        return cls(
            error_source=source,
            findings=traces.index_overflows(detail.id),
            shared_memory=traces.shared_memory(detail.id) if has_buffers else None,
            autotunings=traces.autotunes(id=detail.autotune) if detail.autotune else [],
        )


def render(detail: CompileDetail, related: Related, *, every_pass: bool, full: bool) -> Iterator[RenderableType]:
    yield from view.summary(detail, full)
    yield from gpu_events.render(detail.gpu_events)
    if detail.error:
        yield from view.error(detail, detail.error, related.error_source, full)
    yield from view.launch_errors(detail, full)
    if detail.frontend == "interpreter":
        yield from interpreted.render(related.interpreted) if related.interpreted else ()
        return
    for finding in related.findings:
        yield from (output.heading("Index overflow"), *map(output.indented, describe_finding(finding)))
    if related.shared_memory:
        yield from shared_memory.render(related.shared_memory)
    yield from view.reasons(detail)
    yield from view.torch_origin(detail)
    yield from passes.stages(detail)
    if detail.passes or any(stage.ir for stage in detail.stages):
        yield from passes.passes(detail, every_pass)
    yield from view.resources(detail, full)
    if detail.status == "ok":
        yield from launches.launches(detail)
    for tuning in related.autotunings:
        yield from launches.autotune(tuning, detail.id)
