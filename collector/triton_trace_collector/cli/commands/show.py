"""`triton-trace show`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import msgspec

from triton_trace_collector.analysis.ir.sources import Sources
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, option

if TYPE_CHECKING:
    from rich.console import RenderableType

    from triton_trace_collector.client.traces import Traces
    from triton_trace_collector.model.compiles import CompileDetail


def show(
    where: Location,
    id: options.CompileId,
    passes: Annotated[bool, option("--passes", "List every pass.")] = False,
    full: Annotated[bool, option("--full", "Add all options, variables and buffers; cut no message short.")] = False,
    json: options.Json = False,
) -> None:
    """Show one compile: its error, cause, stages, passes, resources and launches."""
    with where.open() as traces:
        detail = traces.show(id)
        if json:
            output.print_json(_as_json(traces, detail))
            return
        parts = list(_sections(traces, detail, passes, full, where.flags))
    output.show(*parts)


def _as_json(traces: Traces, detail: CompileDetail) -> object:
    if detail.frontend != "interpreter":
        return {**msgspec.to_builtins(detail), "findings": traces.index_overflows(detail.id)}
    return {**msgspec.to_builtins(detail), "interpreted": traces.interpreted(detail.id)}


def _sections(
    traces: Traces, detail: CompileDetail, every_pass: bool, full: bool, place: str
) -> Iterator[RenderableType]:
    from triton_trace_collector.analysis.shared_memory import is_out_of_shared_memory
    from triton_trace_collector.cli.views import detail as view
    from triton_trace_collector.cli.views import gpu_events, interpreted, launches, passes, shared_memory
    from triton_trace_collector.cli.views.report import describe_finding

    yield from view.summary(detail, full)
    yield from gpu_events.render(detail.gpu_events)
    if detail.error:
        yield from view.error(detail, detail.error, Sources(traces, detail.inputs.functions).around(detail.error), full)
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
    yield from view.next_steps(detail, place)
