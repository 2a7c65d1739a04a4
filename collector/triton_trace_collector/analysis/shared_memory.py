"""Which buffers fill a kernel's shared memory, and which source lines asked for them."""

import math
import re

from triton_trace_collector.analysis.code.allocations import ALLOC, Allocation, allocations
from triton_trace_collector.analysis.ir.snapshots import has_own_passes
from triton_trace_collector.analysis.ir.sources import Sources
from triton_trace_collector.analysis.trials import trials_of
from triton_trace_collector.base.units import counted
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import CodeLine, CompileDetail, stage_digest
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.remedies import Remedy
from triton_trace_collector.model.shared_memory import Buffer, SharedMemory
from triton_trace_proto.code.mlir import MlirError, Module
from triton_trace_proto.ir.locations import MlirLocations
from triton_trace_proto.trials.changes import LimitLoopStages, SetOption
from triton_trace_proto.trials.records import TrialResult

_ALLOCATING_PASS = re.compile(r"allocate-(\w+-)?shared-memory")
_DESCRIPTOR = re.compile(r"-> !ttg\.memdesc<((?:\d{1,9}x){1,8})(!tt\.ptr<[^>]*>|\w+)")
_BITS = re.compile(r"[a-z]+(\d{1,3})")


def shared_memory(reader: Reader, id: str) -> SharedMemory:
    """A compile's shared memory by buffer and source line."""
    return breakdown(reader, reader.detail(reader.resolve(id)))


def is_out_of_shared_memory(detail: CompileDetail) -> bool:
    return detail.error is not None and detail.error.resource == "shared memory"


def add_breakdown(finding: Finding, reader: Reader, detail: CompileDetail) -> None:
    """Give a finding the compile's buffers, their remedy, and the line of the largest buffer."""
    memory = finding.shared_memory = breakdown(reader, detail)
    finding.remedy, finding.checked = memory.remedy, memory.checked
    if memory.buffers and (source := memory.buffers[0].source):
        finding.file, finding.line = source.file, source.line


def breakdown(reader: Reader, detail: CompileDetail) -> SharedMemory:
    """List a compile's buffers from the IR after allocation, or else from its TTGIR."""
    result = SharedMemory(compile_id=detail.id, total_bytes=detail.resources.shared_bytes)
    if detail.error and is_out_of_shared_memory(detail):
        result.total_bytes, result.limit_bytes = detail.error.required, detail.error.limit
    allocated = next((step.ir for step in detail.passes if _ALLOCATING_PASS.match(step.name)), None)
    allocated = allocated if has_own_passes(detail) else None
    ttgir = stage_digest(detail, "ttgir")
    for digest in filter(None, (allocated, ttgir)):
        try:
            text = reader.attachment(digest).decode(errors="replace")
            module = Module(text)
        except (NotFoundError, MlirError):
            continue
        found = {each: _buffer(each, detail) for each in allocations(module)}
        at_peak = _in_use_at_peak(found, result.total_bytes)
        locations, sources = MlirLocations(text), Sources(reader, detail.inputs.functions)
        result.buffers = _located({each: found.pop(each) for each in at_peak}, locations, sources)
        result.reusing = _located(found, locations, sources)
        result.note = _note(result, is_allocated=digest == allocated)
        if result.total_bytes is not None and result.limit_bytes is not None:
            tried = _by_stages(trials_of(reader, detail))
            result.remedy, result.advice = _advice(result, detail, tried, result.total_bytes, result.limit_bytes)
            result.checked = bool(_fitting(tried, result.limit_bytes))
        return result
    result.note = "The buffers are unknown: this compile has no TTGIR that can be read."
    return result


def _buffer(allocation: Allocation, detail: CompileDetail) -> Buffer:
    operation = allocation.operation
    size, offset = (next(iter(operation.integers(f"allocation.{name}")), None) for name in ("size", "offset"))
    buffer = Buffer(operation=operation.name, bytes=size, offset=offset)
    if operation.name == ALLOC and (descriptor := _DESCRIPTOR.search(operation.text)):
        buffer.shape, buffer.dtype = [int(size) for size in descriptor[1].split("x")[:-1]], descriptor[2]
        bits = _BITS.match(buffer.dtype)
        # Each CTA of a cluster holds a share that only its layout tells.
        if buffer.bytes is None and detail.inputs.options.get("num_ctas", 1) == 1:
            buffer.bytes = math.prod(buffer.shape) * (math.ceil(int(bits[1]) / 8) if bits else 8)
        # The pipeliner allocates empty buffers with a copy per stage in front. In Gluon the shape is the user's own.
        has_copies = not (operation.operands or allocation.is_used_whole or detail.frontend == "gluon")
        if has_copies and len(buffer.shape) > 1:
            buffer.copies, *buffer.shape = buffer.shape
    return buffer


def _in_use_at_peak(found: dict[Allocation, Buffer], total_bytes: int | None) -> list[Allocation]:
    """Return what is live where the most bytes are. If that leaves a rest, add what has no known size."""

    def size(live: list[Allocation]) -> int:
        return sum(found[each].bytes or 0 for each in live)

    sized = [each for each, buffer in found.items() if buffer.bytes is not None]
    moments = ([each for each in sized if each.is_live_at(start.operation.line)] for start in sized)
    peak = max(moments, key=size, default=[])
    return peak if size(peak) == total_bytes else peak + [each for each in found if found[each].bytes is None]


def _located(found: dict[Allocation, Buffer], locations: MlirLocations, sources: Sources) -> list[Buffer]:
    """Return the buffers with their variables and source lines, largest first."""
    stacks = [
        [line for place in locations.places(each.operation.location) if (line := sources.line([place]))]
        for each in found
    ]
    for (allocation, buffer), stack in zip(found.items(), stacks, strict=True):
        buffer.variable, buffer.source = locations.name(allocation.operation.location), _own_line(stack, stacks)
    return sorted(found.values(), key=lambda buffer: -(buffer.bytes or 0))


def _own_line(stack: list[CodeLine], stacks: list[list[CodeLine]]) -> CodeLine | None:
    """Return the innermost line that neither returns the value nor serves another call as well."""
    for depth, line in enumerate(stack[:-1], 1):
        is_shared = any(other != stack and other[:depth] == stack[:depth] for other in stacks)
        if not is_shared and not (line.text or "").startswith("return "):
            return line
    return stack[-1] if stack else None


def _note(result: SharedMemory, *, is_allocated: bool) -> str | None:
    """Say what the rest of the total is, and how many buffers are left out."""
    sentences = []
    rest = 0 if result.total_bytes is None else result.total_bytes - sum(each.bytes or 0 for each in result.buffers)
    if rest < 0:
        sentences.append("Some of these buffers share their place, so they add up to more than the total.")
    elif rest and not is_allocated:
        sentences.append(
            f"The other {rest:,} bytes are padding, or scratch space for layout conversions and reductions, "
            "which the passes would show."
        )
    elif rest:
        has_unsized = any(buffer.bytes is None for buffer in result.buffers)
        sentences.append(f"The other {rest:,} bytes are padding{' and the buffers of unknown size' * has_unsized}.")
    if result.reusing:
        sentences.append(f"At other times, the same bytes hold {counted(len(result.reusing), 'other buffer')}.")
    return " ".join(sentences) or None


def _by_stages(results: list[TrialResult]) -> dict[int, TrialResult]:
    """Return the finished trials that lowered the number of pipeline stages, by that number."""
    found = {}
    for result in results:
        match result.trial.changes:
            case (SetOption("num_stages", stages) | LimitLoopStages(stages), *_) if result.trial.shared_limit:
                if result.outcome in ("ok", "failed"):
                    found[stages] = result
    return found


def _fitting(tried: dict[int, TrialResult], limit: int) -> list[int]:
    return [stages for stages, each in tried.items() if each.shared_bytes is not None and each.shared_bytes <= limit]


def _advice(
    result: SharedMemory, detail: CompileDetail, tried: dict[int, TrialResult], total: int, limit: int
) -> tuple[Remedy, str]:
    """Return how to make a kernel fit that exceeds the device's limit."""
    if stages := max(_fitting(tried, limit), default=None):
        advice = f"num_stages={stages} fits: {tried[stages].shared_bytes:,} of {limit:,} bytes."
        kinds = set(map(type, tried[stages].trial.changes))
        if LimitLoopStages in kinds:
            advice += " Set it in tl.range, where the loop has its own" + (
                ", and in the launch." if SetOption in kinds else "."
            )
        return "fewer_stages", advice
    advice = f"It needs {total - limit:,} bytes less: shrink the tiles in the largest buffers, by smaller block sizes."
    if 1 in tried and (least := tried[1].shared_bytes) is not None:
        if all(each.shared_bytes == total for each in tried.values()):
            return "smaller_blocks", f"Fewer pipeline stages take just as much. {advice}"
        return "smaller_blocks", f"Even without pipelining it takes {least:,} bytes. {advice}"
    pipelined = [buffer for buffer in result.buffers if buffer.copies > 1 and buffer.bytes]
    per_stage = sum((buffer.bytes or 0) // buffer.copies for buffer in pipelined)
    single = max((buffer.bytes or 0 for buffer in (*result.buffers, *result.reusing) if buffer.copies == 1), default=0)
    stages = detail.inputs.options.get("num_stages")
    if per_stage and isinstance(stages, int) and single <= limit:
        fewer, copies = math.ceil((total - limit) / per_stage), [buffer.copies for buffer in pipelined]
        # With more copies than the option gives, the loop sets its own number of stages.
        if fewer < min(copies) and max(copies) <= stages and stages - fewer not in tried:
            return "fewer_stages", (
                f"Each pipeline stage takes {per_stage:,} bytes, so num_stages={stages - fewer} instead of {stages} "
                f"should need about {total - fewer * per_stage:,}. Smaller blocks also take less."
            )
    return "smaller_blocks", advice if pipelined or not result.buffers else f"No buffer is pipelined. {advice}"
