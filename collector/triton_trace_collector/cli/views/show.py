"""Puts the sections of `show` in order, the most urgent first."""

from collections.abc import Iterator

from rich.console import RenderableType

from triton_trace_collector.analysis.ir.sources import Sources
from triton_trace_collector.analysis.shared_memory import is_out_of_shared_memory
from triton_trace_collector.cli import output
from triton_trace_collector.cli.views import detail as view
from triton_trace_collector.cli.views import gpu_events, interpreted, launches, passes, shared_memory
from triton_trace_collector.cli.views.report import describe_finding
from triton_trace_collector.client.traces import Traces
from triton_trace_collector.model.compiles import CompileDetail


def render(traces: Traces, detail: CompileDetail, every_pass: bool, full: bool, flags: str) -> Iterator[RenderableType]:
    yield from view.summary(detail, full)
    yield from gpu_events.render(detail.gpu_events)
    if detail.error:
        yield from view.error(detail, detail.error, Sources(traces, detail.inputs.functions).around(detail.error), full)
    yield from view.launch_errors(detail, full)
    if detail.frontend == "interpreter":
        yield from interpreted.render(traces.interpreted(detail.id))
        return
    for finding in traces.index_overflows(detail.id):
        yield from (output.heading("Index overflow"), *map(output.indented, describe_finding(finding)))
    if is_out_of_shared_memory(detail) or (full and detail.resources.shared_bytes):
        yield from shared_memory.render(traces.shared_memory(detail.id))
    yield from view.reasons(detail)
    yield from view.torch_origin(detail)
    yield from passes.stages(detail)
    if detail.passes or any(stage.ir for stage in detail.stages):
        yield from passes.passes(detail, every_pass)
    yield from view.resources(detail, full)
    if detail.status == "ok":
        yield from launches.launches(detail)
    for tuning in traces.autotunes(id=detail.autotune) if detail.autotune else ():
        yield from launches.autotune(tuning, detail.id)
    yield from view.next_steps(detail, flags)
