"""Which buffers fill a kernel's shared memory, and which source lines asked for them."""

import math
import re
from collections.abc import Iterator

from triton_trace_collector.analysis.ir.snapshots import has_own_passes
from triton_trace_collector.analysis.ir.sources import Sources
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.remedies import Remedy
from triton_trace_collector.model.shared_memory import Buffer, SharedMemory
from triton_trace_proto.ir.locations import MlirLocations

_ALLOCATING_PASS = re.compile(r"allocate-(\w+-)?shared-memory")
_OPERATION = re.compile(r'\s*(?:%([^ =]*)(?:, %[^ =]*)* = )?"?([\w.]+)')
_OFFSET = re.compile(r"allocation\.offset = (\d{1,12})")
_SIZE = re.compile(r"allocation\.size = (\d{1,12})")
_DESCRIPTOR = re.compile(r"-> !ttg\.memdesc<((?:\d{1,9}x){1,8})(!tt\.ptr<[^>]*>|\w+)")
_LOCATION = re.compile(r" loc\((.*)\)$")
_BITS = re.compile(r"[a-z]+(\d{1,3})")
_ALLOC = "ttg.local_alloc"


def shared_memory(reader: Reader, id: str) -> SharedMemory:
    """A compile's shared memory by buffer and source line."""
    return breakdown(reader, reader.detail(reader.resolve(id)))


def is_out_of_shared_memory(detail: CompileDetail) -> bool:
    return detail.error is not None and detail.error.resource == "shared memory"


def add_breakdown(finding: Finding, reader: Reader, detail: CompileDetail) -> None:
    """Give a finding the compile's buffers, their remedy, and the line of the largest buffer."""
    memory = finding.shared_memory = breakdown(reader, detail)
    finding.remedy = memory.remedy
    if memory.buffers and (source := memory.buffers[0].source):
        finding.file, finding.line = source.file, source.line


def breakdown(reader: Reader, detail: CompileDetail) -> SharedMemory:
    """List a compile's buffers from the IR after allocation, or else from its TTGIR."""
    result = SharedMemory(compile_id=detail.id, total_bytes=detail.resources.shared_bytes)
    if detail.error and is_out_of_shared_memory(detail):
        result.total_bytes, result.limit_bytes = detail.error.required, detail.error.limit
    allocated = next((step.ir for step in detail.passes if _ALLOCATING_PASS.match(step.name)), None)
    allocated = allocated if has_own_passes(detail) else None
    ttgir = next((stage.ir for stage in detail.stages if stage.name == "ttgir"), None)
    for digest in filter(None, (allocated, ttgir)):
        try:
            text = reader.attachment(digest)
        except NotFoundError:
            continue
        buffers = _parse_buffers(text.decode(errors="replace"), Sources(reader, detail.inputs.functions), detail)
        result.buffers = sorted(buffers, key=lambda buffer: -(buffer.bytes or 0))
        result.note = _note(result, is_allocated=digest == allocated)
        result.remedy, result.advice = _advice(result, detail) or (None, None)
        return result
    result.note = "The buffers are unknown: this compile has no TTGIR."
    return result


def _parse_buffers(text: str, sources: Sources, detail: CompileDetail) -> Iterator[Buffer]:
    """Yield each operation in the IR that allocates shared memory."""
    locations = MlirLocations(text)
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if not ("allocation.offset" in line or _ALLOC in line):
            continue
        operation = _OPERATION.match(_first_line_of_operation(lines, number))
        if operation is None or operation[2] in ("tt.func", "module"):
            continue
        offset, size, descriptor = _OFFSET.search(line), _SIZE.search(line), _DESCRIPTOR.search(line)
        buffer = Buffer(
            operation=operation[2], bytes=int(size[1]) if size else None, offset=int(offset[1]) if offset else None
        )
        if buffer.operation == _ALLOC and descriptor:
            _set_shape_and_size(buffer, descriptor, is_filled=f"{_ALLOC} %" in line, detail=detail)
        if location := _LOCATION.search(line):
            buffer.variable = locations.name(location[1])
            buffer.source = sources.line(locations.places(location[1]))
        yield buffer


def _first_line_of_operation(lines: list[str], number: int) -> str:
    """Return the line where the operation begins. One with regions, such as a reduction, ends on a later line."""
    body = lines[number].lstrip()
    if not body.startswith("}"):
        return body
    indent = lines[number][: -len(body)]
    earlier = (lines[index] for index in range(number - 1, max(number - 2000, -1), -1))
    return next((line for line in earlier if line.startswith(indent) and line[len(indent) :][:1] not in " ^}"), body)


def _set_shape_and_size(buffer: Buffer, descriptor: re.Match[str], *, is_filled: bool, detail: CompileDetail) -> None:
    buffer.shape, buffer.dtype = [int(size) for size in descriptor[1].split("x")[:-1]], descriptor[2]
    bits = _BITS.match(buffer.dtype)
    # Each CTA of a cluster holds a share that only its layout tells.
    if buffer.bytes is None and detail.inputs.options.get("num_ctas", 1) == 1:
        buffer.bytes = math.prod(buffer.shape) * (math.ceil(int(bits[1]) / 8) if bits else 8)
    # The pipeliner allocates empty buffers with a copy per stage in front. In Gluon the shape is the user's own.
    if not is_filled and len(buffer.shape) > 1 and detail.frontend != "gluon":
        buffer.copies, *buffer.shape = buffer.shape


def _note(result: SharedMemory, *, is_allocated: bool) -> str | None:
    """Explain why the buffers do not add up to the total."""
    known = sum(buffer.bytes or 0 for buffer in result.buffers)
    if result.total_bytes is None or known == result.total_bytes:
        return None
    if known > result.total_bytes:
        return "Buffers that are never in use together share their place, so they add up to more than the total."
    rest = f"The other {result.total_bytes - known:,} bytes are"
    if not is_allocated:
        return f"{rest} padding, or scratch space for layout conversions and reductions, which the passes would show."
    return f"{rest} padding{' and scratch space' if any(b.bytes is None for b in result.buffers) else ''}."


def _advice(result: SharedMemory, detail: CompileDetail) -> tuple[Remedy, str] | None:
    """Return how to make a kernel fit that exceeds the device's limit."""
    if result.total_bytes is None or result.limit_bytes is None or not result.buffers:
        return None
    excess = result.total_bytes - result.limit_bytes
    pipelined = [buffer for buffer in result.buffers if buffer.copies > 1 and buffer.bytes]
    per_stage = sum((buffer.bytes or 0) // buffer.copies for buffer in pipelined)
    single = max((buffer.bytes or 0 for buffer in result.buffers if buffer.copies == 1), default=0)
    stages = detail.inputs.options.get("num_stages")
    if per_stage and isinstance(stages, int) and single <= result.limit_bytes:
        fewer, copies = math.ceil(excess / per_stage), [buffer.copies for buffer in pipelined]
        # With more copies than the option gives, the loop sets its own number of stages.
        if fewer < min(copies) and max(copies) <= stages:
            return "fewer_stages", (
                f"Each pipeline stage takes {per_stage:,} bytes, so num_stages={stages - fewer} instead of {stages} "
                f"should need about {result.total_bytes - fewer * per_stage:,}. Smaller blocks also take less."
            )
    return "smaller_blocks", f"It needs {excess:,} bytes less: shrink the blocks behind the largest buffers."
