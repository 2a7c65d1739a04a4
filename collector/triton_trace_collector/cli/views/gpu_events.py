"""The GPU faults and hangs that a compile has a role in."""

from collections.abc import Iterator

from rich.console import RenderableType

from triton_trace_collector.cli import output
from triton_trace_collector.model.gpu_events import GpuEvent


def render(events: list[GpuEvent]) -> Iterator[RenderableType]:
    for event in events:
        yield output.heading("On the GPU")
        yield output.indented(output.styled(event.title, "red"))
        yield from map(output.indented, event.details)
        if event.advice:
            yield output.indented(output.styled(event.advice, "green"))
