"""Shared memory by buffer and source line."""

from rich.console import RenderableType

from triton_trace_collector.base.units import short_place
from triton_trace_collector.cli import output
from triton_trace_collector.model.shared_memory import Buffer, SharedMemory

_BUFFERS = 12


def render(memory: SharedMemory) -> list[RenderableType]:
    """Return the Shared memory section of `show`."""
    total = "unknown" if memory.total_bytes is None else f"{memory.total_bytes:,} bytes"
    limit = "" if memory.limit_bytes is None else f", against a limit of {memory.limit_bytes:,}"
    return [output.heading(f"Shared memory: {total}{limit}"), *map(output.indented, buffers(memory))]


def buffers(memory: SharedMemory) -> list[RenderableType]:
    parts: list[RenderableType] = []
    if memory.buffers:
        parts.append(output.table([">bytes", "buffer", "line", "*source"], map(_row, memory.buffers[:_BUFFERS])))
    if memory.buffers[_BUFFERS:]:
        rest = sum(buffer.bytes or 0 for buffer in memory.buffers[_BUFFERS:])
        size = f", of {rest:,} bytes together" if rest else ""
        parts.append(output.styled(f"and {len(memory.buffers) - _BUFFERS} more{size}", "dim"))
    if memory.note:
        parts.append(output.styled(memory.note, "dim"))
    if memory.advice:
        parts.append(output.styled(memory.advice, "green"))
    return parts


def _row(buffer: Buffer) -> tuple[int | None, str, str | None, str]:
    what = f"scratch for {buffer.operation}"
    if buffer.dtype:
        what = (
            f"{buffer.copies} copies of " * (buffer.copies > 1) + f"{'x'.join(map(str, buffer.shape))} {buffer.dtype}"
        )
    source = buffer.source
    return (
        buffer.bytes,
        what,
        short_place(source.file, source.line) if source else None,
        (source and source.text) or (f"{buffer.variable} = …" if buffer.variable else ""),
    )
