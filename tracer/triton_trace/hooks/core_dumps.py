"""GPU_FAULTS=dump: has NVIDIA's driver write a light core dump on a fault, into a private folder.

The driver must be told before the job uses the GPU, which can be long before Triton is imported and tracing begins. So
`enable` is called at Python's start for the variable, and by the hooks for the keyword. A second call changes nothing.
"""

import ctypes
import os
from collections.abc import Callable

from triton_trace.base import guard
from triton_trace_proto import folder

_FILE_NAME = "%h.%p.%t.nvcudmp"  # the driver fills in the host, the process id and the time
_FILE_VARIABLE = "CUDA_COREDUMP_FILE"
# No GPU memory goes into the dump, and the job gets its exception instead of an abort.
_SKIPPED = ("nonrelocated_elf_images", "global_memory", "shared_memory", "local_memory", "abort", "constbank_memory")
_ENABLE_ON_EXCEPTION, _FILE, _GENERATION_FLAGS = 1, 5, 7  # CUcoredumpSettings


def enable(trace_folder: str, set_variable: Callable[[str, str], object]) -> None:
    """Makes the CUDA driver write core dumps into the trace folder. It works only before there is a context."""
    pattern, current = os.path.join(folder.gpu_dumps(trace_folder), _FILE_NAME), os.environ.get(_FILE_VARIABLE)
    if current and not current.endswith(os.path.join(folder.gpu_dumps(""), _FILE_NAME)):
        guard.warn(f"GPU_FAULTS=dump leaves core dumps to your own settings, since {_FILE_VARIABLE} is set.")
        return
    if "%" in trace_folder:
        guard.warn("GPU_FAULTS=dump writes no dump: the driver cannot write to a TRITON_TRACE_DIR that contains %.")
        return
    try:
        folder.prepare(trace_folder)
        folder.make_private(os.path.dirname(pattern))
    except OSError as error:
        guard.warn(f"GPU_FAULTS=dump writes no dump: {error}.")
        return
    if current != pattern:
        set_variable(_FILE_VARIABLE, pattern)
        set_variable("CUDA_COREDUMP_GENERATION_FLAGS", ",".join(f"skip_{name}" for name in _SKIPPED))
        set_variable("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1")
        if not _tell_running_driver(pattern):
            guard.warn(
                "GPU_FAULTS=dump came too late, since the job already uses the GPU. "
                "Start the job with TRITON_TRACE_GPU_FAULTS=dump under `triton-trace run`."
            )


def _tell_running_driver(pattern: str) -> bool:
    """Applies the dump settings to a driver that read its variables already, in cuInit. False if it is too late."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return True
    count, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    if cuda.cuDeviceGetCount(ctypes.byref(count)):  # not initialized yet
        return True
    for device in range(count.value):
        if cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active)) or active.value:
            return False
    settings = {
        _FILE: ctypes.create_string_buffer(os.fsencode(pattern)),
        _GENERATION_FLAGS: ctypes.c_uint((1 << len(_SKIPPED)) - 1),
        _ENABLE_ON_EXCEPTION: ctypes.c_bool(True),
    }
    set_attribute = getattr(cuda, "cuCoredumpSetAttributeGlobal", None)  # from CUDA 12.1
    return set_attribute is not None and not any(
        set_attribute(key, ctypes.byref(value), ctypes.byref(ctypes.c_size_t(ctypes.sizeof(value))))
        for key, value in settings.items()
    )
