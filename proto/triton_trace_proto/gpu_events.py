"""A fault or a hang on the GPU, as its span carries it."""

from typing import Literal

import msgspec

from triton_trace_proto.code_line import CodeLine
from triton_trace_proto.cuda.core_dump import CoreDump, display_name
from triton_trace_proto.ir.locations import users_place
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as compile_names
from triton_trace_proto.names import gpu_events as names

MAX_SUSPECTS = 5

GpuEventKind = Literal["gpu_fault", "gpu_hang"]


class DriverError(msgspec.Struct, frozen=True):
    """An error code from the GPU's driver, with its name and message."""

    code: int
    name: str
    message: str


class Suspect(msgspec.Struct, kw_only=True):
    """A compile that may have caused a fault or hang: it was launched shortly before, and may not have finished."""

    compile_id: str
    kernel: str
    in_graph: bool = False
    grid: list[int | None] = []  # of its last launch; None where the job passed a tensor
    integers: dict[str, int | bool | None] = {}  # of its last launch
    sampled: dict[str, str] = {}  # its other arguments in some earlier launch, such as `float32[4, 8]`
    call_sites: list[CodeLine] = []  # from which some of its launches were made


class GpuRecord(msgspec.Struct, kw_only=True):
    """What is recorded about one GPU fault or hang: the driver's error, the suspects and the core dump."""

    kind: GpuEventKind
    error: DriverError | None = None  # None if only a core dump tells of the fault
    device: int | None = None
    seen_at: CodeLine | None = None  # the job's line that got the error
    seconds: float | None = None  # for how long a hang is known to have lasted
    ended: bool = False  # the GPU did finish, so it was only a stall
    suspects: list[Suspect] = []  # in the order of their last launches
    earlier_kernels: list[str] = []  # launched before the suspects, and not known to have finished either
    dump: CoreDump | None = None
    dump_path: str | None = None  # on the job's host
    dump_problem: str | None = None  # why the dump could not be read
    dump_imported: bool = False
    compile_id: str | None = None  # whose binary the dump holds; where this is not set, readers work it out


def span_name(record: GpuRecord) -> str:
    return "GPU fault" if record.kind == "gpu_fault" else "GPU stall" if record.ended else "GPU hang"


def span_error(record: GpuRecord) -> str | None:
    """The message of the span's error status."""
    if dump := record.dump:
        return f"{dump.exception or 'still running'} in {display_name(dump.kernel or 'an unknown kernel')}"
    if record.kind == "gpu_fault":
        return record.error.message if record.error else "the driver wrote a core dump"
    return None if record.ended else f"the GPU had not finished its work after {record.seconds or 0:.0f} s"


def span_attributes(record: GpuRecord) -> dict[str, str | int | list[str]]:
    """Return the span's attributes: the whole record, and its main facts for other backends to search."""
    dump = record.dump
    place = users_place(dump.frames) if dump else None
    attributes: dict[str, str | int | list[str] | None] = {
        common.KIND: record.kind,
        names.RECORD: msgspec.json.encode(record).decode(),
        names.SUSPECTS: [suspect.kernel for suspect in record.suspects] or None,
        compile_names.ERROR_TYPE: record.error.name if record.error else None,
        common.KERNEL_NAME: display_name(dump.kernel) if dump and dump.kernel else None,
        compile_names.ERROR_FILE: place.file if place else None,
        compile_names.ERROR_LINE: place.line if place else None,
    }
    return {key: value for key, value in attributes.items() if value is not None}
