"""The words for a GPU fault or hang, which `report`, `show`, `import` and the viewer share."""

from collections.abc import Iterator, Sequence

from triton_trace_collector.base import units
from triton_trace_collector.base.units import listed
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.gpu_events import GpuEvent
from triton_trace_proto.code_line import CodeLine
from triton_trace_proto.cuda.core_dump import CoreDump, is_cpp
from triton_trace_proto.gpu_events import Suspect

_CALL_SITES = 3
_EARLIER_KERNELS = 8
_RUN_WITH_DUMP = (
    "To get the kernel, block and line, run the job again with a core dump: "
    "`TRITON_TRACE_GPU_FAULTS=dump triton-trace run -- COMMAND`."
)
_RUN_SERIALIZED = (
    "To find the kernel, run the job again with `AMD_SERIALIZE_KERNEL=3`: each launch then waits for its kernel."
)


def fill_in(event: GpuEvent, culprit: CompileDetail | None, *, on_amd: bool) -> None:
    """Set the event's title, details and advice."""
    dump = event.dump
    if dump and dump.kernel:
        event.title = _dump_title(event, dump)
        event.details = [*_dump_details(event, dump, culprit), *_error_details(event)]
        event.details += [f"Last launch: {_launch(suspect)}" for suspect in event.suspects if culprit]
    elif event.kind == "gpu_fault":
        cause = dump.exception if dump else event.error.message if event.error else None
        event.title = f"GPU fault: {cause}" if cause else "GPU fault"
        event.details = [*_suspects(event), *_error_details(event)]
        event.advice = None if dump or event.dump_problem else _RUN_SERIALIZED if on_amd else _RUN_WITH_DUMP
    else:
        waited = units.duration((event.seconds or 0) * 1000)
        event.title = (
            f"GPU stall: its work finished after {waited}"
            if event.ended
            else f"GPU hang: its work had not finished after {waited}"
        )
        event.details = [
            *_suspects(event),
            "A wait for another rank, or a very long queue of work, looks the same as a kernel that never ends.",
        ]
        event.advice = None if event.ended else _find_hung_kernel(event, on_amd)
    event.details += _dump_file(event)


def _dump_title(event: GpuEvent, dump: CoreDump) -> str:
    line = event.lines[0] if event.lines else None
    place = f" {'at' if dump.exact or not dump.exception else 'near'} {line.file}:{line.line}" if line else ""
    if dump.exception is None:
        return f"GPU hang: {event.kernel} was running{place} when its core dump was taken"
    return f"GPU fault: {dump.exception} in {event.kernel}{place}"


def _dump_details(event: GpuEvent, dump: CoreDump, culprit: CompileDetail | None) -> Iterator[str]:
    if event.lines and event.lines[0].text:
        yield event.lines[0].text
    for caller in event.lines[1:]:
        yield f"called from {_place(caller)}"
    for line in culprit.torch.model_lines[:_CALL_SITES] if culprit and culprit.torch else ():
        yield f"from the model's line {line.file}:{line.line}" + (f": {line.text.strip()}" if line.text else "")
    device = f"on device {dump.device} ({dump.device_name})"
    grid = f" of grid {_index(dump.grid)}" if dump.grid else ""
    if dump.block:
        others = f", and in {units.counted(dump.faulted_blocks - 1, 'other block')}" if dump.faulted_blocks > 1 else ""
        yield f"In block {_index(dump.block)}{grid} {device}{others}."
    else:
        yield f"In some block{grid} {device}: it had ended before the dump was written."
    if event.lines and dump.exception and not dump.exact:
        yield "The GPU did not note the instruction, so this is where the thread stopped. The cause may be earlier."
    if is_cpp(dump.kernel or ""):
        yield "This is a C++ kernel, not a Triton kernel."
        return
    if culprit:
        yield f"The dump holds the binary of compile {units.short_id(culprit.id)}."
    else:
        yield "No compile with the dump's binary is recorded: the kernel was not traced, or is no Triton kernel."
    if not event.lines and dump.offset is not None:
        yield f"The binary has no source line for the instruction at offset {dump.offset:#x}."


def _error_details(event: GpuEvent) -> Iterator[str]:
    if event.error:
        device = "" if event.device is None else f" on device {event.device}"
        seen = f" The job met it at {_place(event.seen_at)}." if event.seen_at else ""
        yield f"The driver returned {event.error.name} ({event.error.code}){device}.{seen}"


def _suspects(event: GpuEvent) -> Iterator[str]:
    """Yield the lines that list the event's suspects."""
    if not event.suspects:
        yield "No Triton launch is known to have been unfinished, so the culprit may be no Triton kernel."
        return
    if event.imported:
        yield "This compile is one of the suspects. The culprit may be another, or no Triton kernel:"
    else:
        yield "Suspects, the last Triton kernels launched, oldest first. The culprit may be no Triton kernel:"
    for number, suspect in enumerate(event.suspects, 1):
        yield f"{number}. {suspect.kernel} {units.short_id(suspect.compile_id)}: {_launch(suspect)}"
    if earlier := event.earlier_kernels:
        named = ", ".join(earlier[-_EARLIER_KERNELS:])
        more = f"{len(earlier) - _EARLIER_KERNELS:,} others, then " if len(earlier) > _EARLIER_KERNELS else ""
        yield f"The GPU runs behind the job, so it may also be a kernel launched before these: {more}{named}."


def _launch(suspect: Suspect) -> str:
    """Describe a suspect's last launch: its grid, arguments and call sites."""
    integers = [f"{name}={'?' if value is None else value}" for name, value in suspect.integers.items()]
    parts = [", ".join([f"grid {_index(suspect.grid)}", *integers]) + ", in a CUDA graph" * suspect.in_graph]
    if suspect.sampled:
        parts.append("seen with " + ", ".join(f"{name}={value}" for name, value in suspect.sampled.items()))
    if sites := suspect.call_sites:
        parts.append(f"seen launched from {listed(list(map(_place, sites)), _CALL_SITES)}")
    return "; ".join(parts)


def _find_hung_kernel(event: GpuEvent, on_amd: bool) -> str:
    """Return the advice on how to find the hung kernel with a debugger."""
    debugger, command = ("rocgdb", "info dispatches") if on_amd else ("cuda-gdb", "info cuda kernels")
    host = f" on {event.host}" if event.host and not event.imported else ""
    return f"While it hangs, `{debugger} -p {event.pid or 'PID'} -ex '{command}'`{host} names the kernels that run."


def _dump_file(event: GpuEvent) -> Iterator[str]:
    """Yield a sentence on where the core dump is, or why it could not be read."""
    where = " on ".join(filter(None, [event.dump_path, event.host]))
    if event.dump_problem:
        yield f"Its core dump, {where}, {event.dump_problem}."
    elif event.dump_imported:
        yield "This was read from an imported core dump."
    elif event.dump_path:
        yield f"The core dump was written to {where}."


def _place(line: CodeLine) -> str:
    return f"{line.file}:{line.line}" + (f" in {line.function}" if line.function else "")


def _index(index: Sequence[int | None]) -> str:
    """Format a grid or a block index as `(4, 1, 1)`."""
    return f"({', '.join('?' if size is None else str(size) for size in index)})"
