"""Records the loading of a kernel onto the GPU, which is where OutOfResources is raised."""

import functools
import sys
import weakref
from typing import Any

from triton_trace.base import clock
from triton_trace.base.guard import guarded, hide_frames, unsupported
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import CompileRef, compiles_of, failures
from triton_trace.journal import Attributes, Span
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names

_BYTES_PER_REGISTER = 4


def install(tracer: Tracer) -> None:
    refused: weakref.WeakSet[Any] = weakref.WeakSet()  # Triton tries again at each launch

    def trace_load(original: Function) -> Function:
        def _init_handles(kernel: Any) -> Any:
            if kernel.module is not None:  # Triton calls this at every launch, so it must cost no more than its own
                return None
            start = clock.now_ns()
            try:
                result = original(kernel)
            except BaseException as error:
                if kernel not in refused:
                    refused.add(kernel)
                    _on_load(tracer, kernel, start, error)
                hide_frames(error)
                raise
            _on_load(tracer, kernel, start, None)
            return result

        return _init_handles

    if compat.skips_loading_when_loaded():
        tracer.patches.wrap(compat.compiler_module().CompiledKernel, "_init_handles", trace_load, hot=True)
    else:
        unsupported("loads")


@guarded
def record_load(tracer: Tracer, ref: CompileRef, start_ns: int, kernel: Any, error: BaseException | None) -> None:
    """Writes a `load` span. `kernel` has Triton's `n_regs` and `n_spills`, and `shared` on it or on its metadata."""
    end_ns = clock.now_ns()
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


@guarded
def _on_load(tracer: Tracer, kernel: Any, start_ns: int, error: BaseException | None) -> None:
    if (ref := compiles_of(tracer).ref_of(kernel)) is not None:
        record_load(tracer, ref, start_ns, kernel, error)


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
