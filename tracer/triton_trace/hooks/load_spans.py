"""Records the loading of a kernel onto the GPU, by Triton (see loads.py) or by Inductor's static launcher."""

import functools
import sys
from typing import Any

from triton_trace.base.guard import guarded
from triton_trace.hooks.compiles import compiles_of, failures
from triton_trace.hooks.compiles.open_compile import CompileRef
from triton_trace.journal import Attributes, Span
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names

_BYTES_PER_REGISTER = 4


@guarded
def record_load(
    tracer: Tracer, ref: CompileRef, start_ns: int, end_ns: int, kernel: Any, error: BaseException | None
) -> None:
    """Writes a `load` span. `kernel` has Triton's `n_regs` and `n_spills`, and `shared` on it or on its metadata."""
    attributes: Attributes = {
        common.KIND: common.KIND_LOAD,
        common.COMPILE_ID: ref.id,
        common.KERNEL_NAME: ref.kernel,
        names.SHARED_BYTES: getattr(getattr(kernel, "metadata", kernel), "shared", None),
    }
    if registers := getattr(kernel, "n_regs", None):  # the no-GPU driver knows none
        attributes[names.REGISTERS] = registers
        attributes[names.LOCAL_BYTES] = (getattr(kernel, "n_spills", None) or 0) * _BYTES_PER_REGISTER
    message = None
    if error is not None:
        attributes |= failures.error_attributes(error, "load")
        message = str(attributes[names.ERROR_MESSAGE])
        if caller := compiles_of(tracer).caller():
            attributes[names.ERROR_FILE] = caller.attributes.get(names.CALL_FILE)
            attributes[names.ERROR_LINE] = caller.attributes.get(names.CALL_LINE)
    if registers and (gpu := _gpu_name()):
        tracer.describe_process({common.GPU: gpu, **_memory_facts(gpu)})
    span_id = ids.span_id(ref.id, "load", tracer.process_id, start_ns)
    tracer.record_spans([Span("load", ref.id, span_id, ids.span_id(ref.id), start_ns, end_ns, attributes, (), message)])


def _gpu_name() -> str | None:
    cuda = sys.modules.get("torch.cuda")
    return str(cuda.get_device_name()) if cuda is not None and cuda.is_initialized() else None


@functools.cache
def _memory_facts(gpu: str) -> Attributes:
    """Return the peak memory bandwidth and the L2 size of the current GPU, whose name is `gpu`.

    Only NVIDIA's memory clock tells the peak, and not on an integrated GPU or a MIG slice. Older torch has no clock.
    """
    has_peak = sys.modules["torch.version"].cuda and " MIG " not in gpu
    found: Any = sys.modules["torch.cuda"].get_device_properties() if has_peak else None
    if not (kilohertz := getattr(found, "memory_clock_rate", 0)) or found.is_integrated:
        return {}
    peak = 2 * kilohertz * 1000 * found.memory_bus_width // 8
    return {common.GPU_PEAK_BYTES_PER_SECOND: peak, common.GPU_L2_BYTES: found.L2_cache_size}
